#include "report/attach/target.h"

#include "common/base/system.h"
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

enum attempt { BORROWED, NOT_NOW, FORBIDDEN };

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

static bool save_state(struct borrowed *borrowed) {
  struct iovec vectors = {borrowed->vectors, sizeof borrowed->vectors};
  /* A fault that is blocked would reset the host's handler for it. */
  uint64_t blocked = ~(1ULL << (SIGSEGV - 1));
  pid_t thread = borrowed->thread;
  if (request(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &vectors) ||
      vectors.iov_len == sizeof borrowed->vectors ||
      request(PTRACE_GETSIGMASK, thread, sizeof blocked, &borrowed->signal_mask))
    return false;
  borrowed->vector_bytes = vectors.iov_len;
  borrowed->stack = borrowed->registers.rsp - RED_ZONE_BYTES;
  struct user_fpregs_struct unit;
  if (!request(PTRACE_GETFPREGS, thread, 0, &unit)) {
    unit.mxcsr = MXCSR_DEFAULT;
    unit.ftw = 0;
    request(PTRACE_SETFPREGS, thread, 0, &unit);
  }
  request(PTRACE_SETSIGMASK, thread, sizeof blocked, &blocked);
  return true;
}

static enum attempt try_thread(struct borrowed *borrowed, pid_t thread) {
  struct user_regs_struct *registers = &borrowed->registers;
  int status;
  if (!may_be_paused(borrowed->target->pid, thread))
    return NOT_NOW;
  if (request(PTRACE_SEIZE, thread, 0, NULL))
    return errno == EPERM && thread == borrowed->target->pid && process_start_ticks(thread)
               ? FORBIDDEN
               : NOT_NOW;
  request(PTRACE_INTERRUPT, thread, 0, NULL);
  if (waitpid(thread, &status, __WALL) != thread || !WIFSTOPPED(status))
    return NOT_NOW;
  bool is_our_stop = status >> 8 == (PTRACE_EVENT_STOP << 8 | SIGTRAP);
  borrowed->thread = thread;
  if (is_our_stop && !request(PTRACE_GETREGS, thread, 0, registers)) {
    bool is_in_call = (long)registers->orig_rax >= 0;
    /* Some waits would report the pause as an interruption. */
    if (is_in_call && (long)registers->rax == -EINTR) {
      registers->rax = -RESTART_UNLESS_HANDLED;
      request(PTRACE_SETREGS, thread, 0, registers);
    }
    bool is_waiting = is_in_call && (long)registers->rax <= -512 &&
                      is_quiet_wait((long)registers->orig_rax, registers->rsi);
    if (is_safe_point(borrowed->target, thread, is_waiting, registers->rsp) && save_state(borrowed))
      return BORROWED;
  }
  request(PTRACE_DETACH, thread, 0, (void *)(uintptr_t)(status >> 16 ? 0 : WSTOPSIG(status)));
  return NOT_NOW;
}

static enum attempt try_each_thread(struct borrowed *borrowed) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/task", (int)borrowed->target->pid);
  DIR *threads = opendir(path);
  enum attempt attempt = NOT_NOW;
  for (const struct dirent *entry; threads && attempt == NOT_NOW && (entry = readdir(threads));)
    if (entry->d_name[0] != '.')
      attempt = try_thread(borrowed, (pid_t)strtol(entry->d_name, NULL, 10));
  if (threads)
    closedir(threads);
  return attempt;
}

static bool keep_errno(struct borrowed *borrowed) {
  uint64_t function = target_symbol(borrowed->target->libc, "__errno_location");
  if (!borrowed_call(borrowed, function, 0, 0, &borrowed->errno_address)) {
    borrowed_give_back(borrowed);
    return false;
  }
  target_read(borrowed->target, borrowed->errno_address, &borrowed->saved_errno, sizeof(int));
  return true;
}

bool borrow_thread(struct borrowed *borrowed, struct target *target, int seconds) {
  enum { TRIES_OF_MAIN_THREAD = 200, TRIES_PER_LISTING = 100 };
  *borrowed = (struct borrowed){.target = target};
  uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + seconds * 1000000000ULL;
  /* The main thread goes first: it is the one that Python wakes for a pending call. */
  for (unsigned tries = 1; clock_ns(CLOCK_MONOTONIC) < deadline; tries++) {
    enum attempt attempt = tries < TRIES_OF_MAIN_THREAD ? try_thread(borrowed, target->pid)
                                                        : try_each_thread(borrowed);
    if (attempt != NOT_NOW)
      return attempt == BORROWED ? keep_errno(borrowed) : target_refuse_access(target->pid, EPERM);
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

uint64_t borrowed_push(struct borrowed *borrowed, const void *bytes, size_t size) {
  borrowed->stack = (borrowed->stack - size) & ~15ULL;
  return target_write(borrowed->target, borrowed->stack, bytes, size) ? borrowed->stack : 0;
}

/* The function returns to address 0, and the fault stops the thread before any handler sees it. */
bool borrowed_call(struct borrowed *borrowed, uint64_t function, uint64_t first, uint64_t second,
                   uint64_t *result) {
  static const uint64_t nowhere;
  struct user_regs_struct registers = borrowed->registers;
  registers.rip = function;
  registers.rdi = first;
  registers.rsi = second;
  registers.rax = 0;
  registers.rsp = (borrowed->stack & ~15ULL) - sizeof nowhere;
  registers.orig_rax = -1ULL; /* or the kernel would restart the wait first */
  registers.eflags &= ~DIRECTION_FLAG;
  if (!function || !target_write(borrowed->target, registers.rsp, &nowhere, sizeof nowhere) ||
      request(PTRACE_SETREGS, borrowed->thread, 0, &registers))
    return !cli_error("cannot make a call in process %d", (int)borrowed->target->pid);
  for (int status;;) {
    if (request(PTRACE_CONT, borrowed->thread, 0, NULL) ||
        waitpid(borrowed->thread, &status, __WALL) < 0 || !WIFSTOPPED(status))
      return !cli_error("process %d has ended", (int)borrowed->target->pid);
    if (status >> 16)
      continue;
    if (WSTOPSIG(status) != SIGSTOP)
      break;
    borrowed->held_signal = SIGSTOP;
  }
  if (request(PTRACE_GETREGS, borrowed->thread, 0, &registers) || registers.rip)
    return !cli_error("a call in process %d met a fault and was abandoned; save the job's work",
                      (int)borrowed->target->pid);
  *result = registers.rax;
  return true;
}

void borrowed_give_back(struct borrowed *borrowed) {
  pid_t thread = borrowed->thread;
  if (borrowed->errno_address)
    target_write(borrowed->target, borrowed->errno_address, &borrowed->saved_errno, sizeof(int));
  request(PTRACE_SETREGS, thread, 0, &borrowed->registers);
  request(PTRACE_SETREGSET, thread, NT_X86_XSTATE,
          &(struct iovec){borrowed->vectors, borrowed->vector_bytes});
  request(PTRACE_SETSIGMASK, thread, sizeof borrowed->signal_mask, &borrowed->signal_mask);
  request(PTRACE_DETACH, thread, 0, (void *)(uintptr_t)borrowed->held_signal);
}

#else

bool borrow_thread(struct borrowed *borrowed, struct target *target, int seconds) {
  (void)borrowed, (void)target, (void)seconds;
  return !cli_error("attaching needs x86-64; start the job with `tfc run`");
}

uint64_t borrowed_push(struct borrowed *borrowed, const void *bytes, size_t size) {
  (void)borrowed, (void)bytes, (void)size;
  abort();
}

bool borrowed_call(struct borrowed *borrowed, uint64_t function, uint64_t first, uint64_t second,
                   uint64_t *result) {
  (void)borrowed, (void)function, (void)first, (void)second, (void)result;
  abort();
}

void borrowed_give_back(struct borrowed *borrowed) {
  (void)borrowed;
  abort();
}

#endif
