/* Stops a thread of another process with ptrace, makes it call functions, and resumes it. */
#include "report/attach/target.h"

#include "common/base/system.h"
#include "report/attach/way_back.h"
#include "report/cli/cli.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__x86_64__)

#define RED_ZONE_BYTES 256
#define DIRECTION_FLAG 0x400
#define RESTART_UNLESS_HANDLED 514 /* the kernel's ERESTARTNOHAND */
#define MXCSR_DEFAULT 0x1f80

enum attempt { STOPPED, NOT_NOW, FORBIDDEN };

static long request(int what, pid_t thread, uintptr_t first, const void *second) {
  return ptrace((enum __ptrace_request)what, thread, (void *)first, second);
}

/* A pause would cut a long write short, or wait for a disk, so such a thread is left alone. */
static bool may_be_paused(pid_t pid, pid_t thread) {
  char path[64], call[256], *rest;
  snprintf(path, sizeof path, "/proc/%d/task/%d/syscall", (int)pid, (int)thread);
  if (read_text_file(path, call, sizeof call) <= 0 || call[0] == 'r' || call[0] == '-')
    return true;
  long number = strtol(call, &rest, 10);
  strtoull(rest, &rest, 16);
  return is_quiet_wait(number, strtoull(rest, NULL, 16));
}

/* Points the thread at a function, or at the way back itself. */
static bool redirect(struct remote_thread *remote, uint64_t function, uint64_t first,
                     uint64_t second) {
  struct user_regs_struct registers = remote->registers;
  registers.rip = function;
  registers.rdi = first;
  registers.rsi = second;
  registers.rbx = remote->frame;
  registers.rax = 0;
  registers.rsp = (remote->stack & ~15ULL) - sizeof remote->way_back;
  registers.orig_rax = -1ULL; /* or the kernel would restart the wait first */
  registers.eflags &= ~DIRECTION_FLAG;
  return target_write(remote->target, registers.rsp, &remote->way_back, sizeof remote->way_back) &&
         !request(PTRACE_SETREGS, remote->thread, 0, &registers);
}

/* Nothing else changes until the thread can restore itself. */
static bool save_state(struct remote_thread *remote) {
  struct iovec vectors = {remote->vectors, sizeof remote->vectors};
  /* If a call faulted with this blocked, the kernel would reset the host's handler. */
  uint64_t blocked = ~(1ULL << (SIGSEGV - 1));
  pid_t thread = remote->thread;
  if (request(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &vectors) ||
      vectors.iov_len == sizeof remote->vectors ||
      request(PTRACE_GETSIGMASK, thread, sizeof blocked, &remote->signal_mask))
    return false;
  remote->vector_bytes = vectors.iov_len;
  remote->stack = remote->registers.rsp - RED_ZONE_BYTES;
  if (!way_back_prepare(remote) || !redirect(remote, remote->way_back, 0, 0))
    return false;
  struct user_fpregs_struct unit;
  if (!request(PTRACE_GETFPREGS, thread, 0, &unit)) {
    unit.mxcsr = MXCSR_DEFAULT;
    unit.ftw = 0;
    request(PTRACE_SETFPREGS, thread, 0, &unit);
  }
  request(PTRACE_SETSIGMASK, thread, sizeof blocked, &blocked);
  return true;
}

static enum attempt try_thread(struct remote_thread *remote, pid_t thread) {
  struct user_regs_struct *registers = &remote->registers;
  int status;
  if (!may_be_paused(remote->target->pid, thread))
    return NOT_NOW;
  if (request(PTRACE_SEIZE, thread, 0, (void *)PTRACE_O_TRACESYSGOOD))
    return errno == EPERM && thread == remote->target->pid && process_start_ticks(thread)
               ? FORBIDDEN
               : NOT_NOW;
  request(PTRACE_INTERRUPT, thread, 0, NULL);
  if (waitpid(thread, &status, __WALL) != thread || !WIFSTOPPED(status))
    return NOT_NOW;
  bool is_our_stop = status >> 8 == (PTRACE_EVENT_STOP << 8 | SIGTRAP);
  remote->thread = thread;
  if (is_our_stop && !request(PTRACE_GETREGS, thread, 0, registers)) {
    bool is_in_call = (long)registers->orig_rax >= 0;
    /* Waits such as epoll_wait fail with EINTR after a stop, so have the kernel restart them. */
    if (is_in_call && (long)registers->rax == -EINTR) {
      registers->rax = -RESTART_UNLESS_HANDLED;
      request(PTRACE_SETREGS, thread, 0, registers);
    }
    bool is_waiting = is_in_call && (long)registers->rax <= -512 &&
                      is_quiet_wait((long)registers->orig_rax, registers->rsi);
    if (is_safe_point(remote->target, thread, is_waiting, registers->rsp) && save_state(remote))
      return STOPPED;
  }
  request(PTRACE_DETACH, thread, 0, (void *)(uintptr_t)(status >> 16 ? 0 : WSTOPSIG(status)));
  return NOT_NOW;
}

static enum attempt try_each_thread(struct remote_thread *remote) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/task", (int)remote->target->pid);
  DIR *threads = opendir(path);
  enum attempt attempt = NOT_NOW;
  for (const struct dirent *entry; threads && attempt == NOT_NOW && (entry = readdir(threads));)
    if (entry->d_name[0] != '.')
      attempt = try_thread(remote, (pid_t)strtol(entry->d_name, NULL, 10));
  if (threads)
    closedir(threads);
  return attempt;
}

static bool keep_errno(struct remote_thread *remote) {
  uint64_t function = target_symbol(remote->target->libc, "__errno_location");
  if (!remote_call(remote, function, 0, 0, &remote->errno_address)) {
    remote_resume_thread(remote);
    return false;
  }
  target_read(remote->target, remote->errno_address, &remote->saved_errno, sizeof(int));
  return true;
}

bool remote_stop_thread(struct remote_thread *remote, struct target *target, int seconds) {
  enum { TRIES_OF_MAIN_THREAD = 200, TRIES_PER_LISTING = 100 };
  *remote = (struct remote_thread){.target = target};
  uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + seconds * 1000000000ULL;
  /* The main thread goes first: it is the one that Python wakes for a pending call. */
  for (unsigned tries = 1; clock_ns(CLOCK_MONOTONIC) < deadline; tries++) {
    enum attempt attempt =
        tries < TRIES_OF_MAIN_THREAD ? try_thread(remote, target->pid) : try_each_thread(remote);
    if (attempt != NOT_NOW)
      return attempt == STOPPED ? keep_errno(remote) : target_refuse_access(target->pid, EPERM);
    if (kill(target->pid, 0) && errno == ESRCH)
      return !cli_error("process %d has ended", (int)target->pid);
    sigset_t pending;
    if (!sigpending(&pending) && (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM)))
      return !cli_error("interrupted; process %d was left alone", (int)target->pid);
    if (tries % TRIES_PER_LISTING == 0)
      target_list_modules(target);
    usleep(500);
  }
  return !cli_error("in %d seconds, no thread of process %d was at a point where it could safely "
                    "load the agent, so it was left alone; try again, or start it with `tfc run`",
                    seconds, (int)target->pid);
}

uint64_t remote_push(struct remote_thread *remote, const void *bytes, size_t size) {
  remote->stack = (remote->stack - size) & ~15ULL;
  return target_write(remote->target, remote->stack, bytes, size) ? remote->stack : 0;
}

/* Skips the call that would restore the thread, and stops it before the way back again. */
static bool hold_on_way_back(struct remote_thread *remote) {
  return redirect(remote, remote->way_back, 0, 0) &&
         !request(PTRACE_INTERRUPT, remote->thread, 0, NULL);
}

bool remote_call(struct remote_thread *remote, uint64_t function, uint64_t first, uint64_t second,
                 uint64_t *result) {
  enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80 };
  struct user_regs_struct registers;
  bool has_returned = false;
  if (!function || !redirect(remote, function, first, second))
    return !cli_error("cannot make a call in process %d", (int)remote->target->pid);
  for (int status;;) {
    if (request(has_returned ? PTRACE_CONT : PTRACE_SYSCALL, remote->thread, 0, NULL) ||
        waitpid(remote->thread, &status, __WALL) < 0 || !WIFSTOPPED(status) ||
        request(PTRACE_GETREGS, remote->thread, 0, &registers))
      return !cli_error("process %d has ended", (int)remote->target->pid);
    bool is_signal = !(status >> 16) && WSTOPSIG(status) != SYSTEM_CALL_STOP;
    if (is_signal && WSTOPSIG(status) != SIGSTOP)
      return !cli_error("a call in process %d met a fault and was abandoned; save the job's work",
                        (int)remote->target->pid);
    remote->held_signal = is_signal ? SIGSTOP : remote->held_signal;
    if (has_returned)
      return true;
    if (registers.rip == remote->way_back + WAY_BACK_CODE_BYTES) {
      *result = registers.rdi;
      has_returned = hold_on_way_back(remote);
    }
  }
}

void remote_resume_thread(struct remote_thread *remote) {
  pid_t thread = remote->thread;
  if (remote->errno_address)
    target_write(remote->target, remote->errno_address, &remote->saved_errno, sizeof(int));
  request(PTRACE_SETREGSET, thread, NT_X86_XSTATE,
          &(struct iovec){remote->vectors, remote->vector_bytes});
  request(PTRACE_SETSIGMASK, thread, sizeof remote->signal_mask, &remote->signal_mask);
  request(PTRACE_SETREGS, thread, 0, &remote->registers);
  request(PTRACE_DETACH, thread, 0, (void *)(uintptr_t)remote->held_signal);
}

#else

bool remote_stop_thread(struct remote_thread *remote, struct target *target, int seconds) {
  (void)remote, (void)target, (void)seconds;
  return !cli_error("attaching needs x86-64; start the job with `tfc run`");
}

uint64_t remote_push(struct remote_thread *remote, const void *bytes, size_t size) {
  (void)remote, (void)bytes, (void)size;
  abort();
}

bool remote_call(struct remote_thread *remote, uint64_t function, uint64_t first, uint64_t second,
                 uint64_t *result) {
  (void)remote, (void)function, (void)first, (void)second, (void)result;
  abort();
}

void remote_resume_thread(struct remote_thread *remote) {
  (void)remote;
  abort();
}

#endif
