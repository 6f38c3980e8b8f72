/* _exit and exec skip destructors, yet they are clean ends. */
#include "agent/api/process.h"
#include "agent/base/lifecycle.h"
#include "agent/base/recording.h"
#include "common/base/log.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STOP_STATUS 1

static struct {

  __typeof__(execve) *execve, *execvpe;
  __typeof__(fexecve) *fexecve;
} next;

/* Looked up in advance, as dlsym is not safe after vfork or in a signal handler. */
__attribute__((constructor)) static void find_next(void) {

  next.execve = (__typeof__(next.execve))dlsym(RTLD_NEXT, "execve");
  next.execvpe = (__typeof__(next.execvpe))dlsym(RTLD_NEXT, "execvpe");
  next.fexecve = (__typeof__(next.fexecve))dlsym(RTLD_NEXT, "fexecve");
}

/* Inside the agent, the name means whichever definition the loader met first. */
bool agent_is_preloaded(void) {
  enum { UNKNOWN, PRELOADED, ATTACHED };
  static atomic_int way; /* found as the agent loads, so that later calls need no loader's lock */
  if (way == UNKNOWN)
    way = (void *)execle != dlsym(RTLD_NEXT, "execle") ? PRELOADED : ATTACHED;
  return way == PRELOADED;
}

AGENT_EXPORT void _exit(int status) {
  lifecycle_exit(ENDING_EXIT, status);
}

AGENT_EXPORT void _Exit(int status) {
  lifecycle_exit(ENDING_EXIT, status);
}

/* exit() would run the host's destructors under its other threads. */
void agent_stop_process(void) {
  static atomic_bool stopping;
  while (atomic_exchange(&stopping, true))
    pause();
  log_message(LOG_ERROR, "stopping, as TFC_CHECK_NUMERICS=%s asks",
              settings.check_mode == CHECK_STRICT ? "strict" : "stop");
  fcloseall();
  lifecycle_exit(ENDING_STOP, STOP_STATUS);
}

static void before_exec(void) {
  if (!next.execve)
    find_next();
  lifecycle_mark_ending(ENDING_EXEC, 0);
}

static int exec_failed(int result) {
  lifecycle_mark_ending(ENDING_NONE, 0);
  return result;
}

AGENT_EXPORT int execve(const char *path, char *const argv[], char *const envp[]) {
  before_exec();
  return exec_failed(next.execve(path, argv, envp));
}

AGENT_EXPORT int execvpe(const char *file, char *const argv[], char *const envp[]) {
  before_exec();
  return exec_failed(next.execvpe(file, argv, envp));
}

AGENT_EXPORT int fexecve(int fd, char *const argv[], char *const envp[]) {
  before_exec();
  return exec_failed(next.fexecve(fd, argv, envp));
}

/* libc's own forms of these call its execve directly, past the ones above. */

AGENT_EXPORT int execv(const char *path, char *const argv[]) {
  return execve(path, argv, environ);
}

AGENT_EXPORT int execvp(const char *file, char *const argv[]) {
  return execvpe(file, argv, environ);
}

static int exec_list(__typeof__(execve) *exec, const char *path, const char *first, va_list rest,
                     bool has_environment) {
  va_list counting;
  va_copy(counting, rest);
  size_t count = 1;
  while (va_arg(counting, char *))
    count++;
  va_end(counting);
  char *argv[count + 1];
  argv[0] = (char *)first;
  for (size_t i = 1; i <= count; i++)
    argv[i] = va_arg(rest, char *);
  return exec(path, argv, has_environment ? va_arg(rest, char **) : environ);
}

#define DEFINE_EXEC_LIST(name, exec, has_environment)                                              \
  AGENT_EXPORT int name(const char *path, const char *first, ...) {                                \
    va_list rest;                                                                                  \
    va_start(rest, first);                                                                         \
    int result = exec_list(exec, path, first, rest, has_environment);                              \
    va_end(rest);                                                                                  \
    return result;                                                                                 \
  }

DEFINE_EXEC_LIST(execl, execve, false)
DEFINE_EXEC_LIST(execlp, execvpe, false)
DEFINE_EXEC_LIST(execle, execve, true)
