#include "common/base/log.h"

#include "common/base/text.h"
#include "common/settings/options.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LINE_BYTES 1536

bool log_enabled(enum log_severity severity) {
  return (int)severity >= options_get()->min_log_level;
}

static struct stat first_stdin, first_stderr;
static bool knows_streams;

void log_note_streams(void) {
  fstat(STDIN_FILENO, &first_stdin);
  fstat(STDERR_FILENO, &first_stderr);
  knows_streams = true;
}

static bool is_replaced(int fd, const struct stat *first, struct stat *now) {
  return !fstat(fd, now) && (now->st_dev != first->st_dev || now->st_ino != first->st_ino);
}

/* A host that has closed its descriptors gets their numbers back for its own data. One that
 * redirects stderr on purpose clears close-on-exec, and leaves stdin alone or makes it a device. */
static bool stderr_holds_data(void) {
  struct stat now;
  if (!knows_streams || !is_replaced(STDERR_FILENO, &first_stderr, &now) || S_ISCHR(now.st_mode))
    return false;
  return fcntl(STDERR_FILENO, F_GETFD) & FD_CLOEXEC ||
         (is_replaced(STDIN_FILENO, &first_stdin, &now) && !S_ISCHR(now.st_mode));
}

/* A closed pipe raises SIGPIPE and a file at its size limit SIGXFSZ. Either would kill a host
 * that wrote nothing itself, so they are blocked for the write and then discarded. */
void log_write(const char *bytes, size_t size) {
  int saved_errno = errno;
  size = stderr_holds_data() ? 0 : size;
  sigset_t fatal, previous, pending;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGPIPE);
  sigaddset(&fatal, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &fatal, &previous);
  sigpending(&pending);
  while (size) {
    ssize_t written = write(STDERR_FILENO, bytes, size);
    if (written > 0) {
      bytes += written;
      size -= written;
    } else if (!written || errno != EINTR) {
      if (!sigismember(&pending, SIGPIPE) && !sigismember(&pending, SIGXFSZ))
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
      break;
    }
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  errno = saved_errno;
}

static void write_line(const char *prefix, const char *format, va_list arguments) {
  char raw[LINE_BYTES], escaped[LINE_BYTES];
  struct text message = TEXT_OVER(raw), line = text_over(escaped, sizeof escaped - 1);
  text_vaddf(&message, format, arguments);
  text_add(&line, prefix);
  text_add_escaped(&line, raw);
  escaped[line.length] = '\n';
  log_write(escaped, line.length + 1);
}

void log_message(enum log_severity severity, const char *format, ...) {
  if (!log_enabled(severity))
    return;
  int saved_errno = errno;
  va_list arguments;
  va_start(arguments, format);
  write_line(severity == LOG_WARNING ? "tfc: warning: " : "tfc: ", format, arguments);
  va_end(arguments);
  errno = saved_errno;
}

int log_verbosity(const char *module) {
  const struct options *options = options_get();
  if (!log_enabled(LOG_INFO))
    return 0;
  for (size_t i = 0; i < options->vmodule.count; i++)
    if (!fnmatch(options->vmodule.rules[i].pattern, module, 0))
      return options->vmodule.rules[i].level;
  return options->max_vlog_level;
}

void log_verbose(const char *module, const char *format, ...) {
  int saved_errno = errno;
  struct timespec now;
  struct tm local;
  clock_gettime(CLOCK_REALTIME, &now);
  char buffer[128];
  struct text prefix = TEXT_OVER(buffer);
  if (localtime_r(&now.tv_sec, &local))
    prefix.length = strftime(buffer, sizeof buffer, "%Y-%m-%d %H:%M:%S", &local);
  text_addf(&prefix, ".%06ld: I %s] ", now.tv_nsec / 1000, module);
  va_list arguments;
  va_start(arguments, format);
  write_line(buffer, format, arguments);
  va_end(arguments);
  errno = saved_errno;
}

bool log_wants_colour(int fd) {
  int saved_errno = errno;
  const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
  bool wanted =
      !(no_colour && *no_colour) && !(terminal && !strcmp(terminal, "dumb")) && isatty(fd);
  errno = saved_errno;
  return wanted;
}
