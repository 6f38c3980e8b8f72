/* A child that is cloned with no exit signal is invisible to wait() and SIGCHLD, but exec undoes
 * that. So a go-between, which never execs, is the program's parent. It shares the caller's memory
 * while the caller is suspended, and uses raw system calls so that nothing interposed runs in it.
 */
#include "symbolize/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (64 << 10)
#define KERNEL_SIGSET_BYTES 8
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

/* Sanitizers know nothing of these stacks, and their wrapper takes any clone() for a fork. */
#define UNSEEN __attribute__((no_sanitize("address", "thread", "undefined")))
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

struct errand {
  const struct child_job *job;
  char *stacks;
  int sockets[2];
  ssize_t result;
};

UNSEEN static int start_program(void *argument) {
  const struct errand *errand = argument;
  /* The sockets are descriptors 0 and 1, so the program's end is its stdout already. */
  syscall(SYS_dup3, errand->sockets[1], STDIN_FILENO, 0);
  syscall(SYS_openat, AT_FDCWD, "/dev/null", O_WRONLY);
  syscall(SYS_setpgid, 0, 0); /* out of reach of Ctrl-C and Ctrl-Z */
  syscall(SYS_execve, errand->job->argv[0], errand->job->argv, errand->job->environment);
  return 127;
}

/* The program reads all its input before it writes. Returns the size of its output, or -1. */
UNSEEN static ssize_t converse(const struct child_job *job, int socket) {
  struct timespec time_left = {job->seconds, 0}; /* ppoll counts it down */
  size_t sent = 0, received = 0;
  for (;;) {
    if (sent == job->input_size)
      syscall(SYS_shutdown, socket, SHUT_WR);
    struct pollfd ready = {socket, sent < job->input_size ? POLLOUT : POLLIN, 0};
    if (syscall(SYS_ppoll, &ready, 1, &time_left, NULL, 0) <= 0)
      return -1;
    long moved = sent < job->input_size
                     ? syscall(SYS_sendto, socket, (const char *)job->input + sent,
                               job->input_size - sent, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0)
                     : syscall(SYS_read, socket, (char *)job->output + received,
                               job->output_capacity - received);
    if (moved <= 0)
      return moved == 0 && received < job->output_capacity ? (ssize_t)received : -1;
    *(sent < job->input_size ? &sent : &received) += moved;
  }
}

UNSEEN static int go_between(void *argument) {
  struct errand *errand = argument;
  if (syscall(SYS_close_range, 0, ~0U, 0))
    for (int fd = 0; fd < 4096; fd++)
      syscall(SYS_close, fd);
  static const uint64_t default_action[4]; /* a host that ignores SIGCHLD leaves nothing to reap */
  syscall(SYS_rt_sigaction, SIGCHLD, default_action, NULL, KERNEL_SIGSET_BYTES);
  if (syscall(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, errand->sockets))
    return 0;
  int pid = __clone(start_program, errand->stacks + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD,
                    errand);
  if (pid < 0)
    return 0;
  syscall(SYS_close, errand->sockets[1]);
  ssize_t size = converse(errand->job, errand->sockets[0]);
  int status = -1;
  if (size < 0)
    syscall(SYS_kill, pid, SIGKILL); /* and do not wait: it may be stuck on a dead file server */
  else
    syscall(SYS_wait4, pid, &status, 0, NULL);
  errand->result = status == 0 ? size : -1;
  return 0;
}

ssize_t child_run(const struct child_job *job) {
  int saved_errno = errno;
  struct errand errand = {job, NULL, {-1, -1}, -1};
  errand.stacks = mmap(NULL, 2 * STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (errand.stacks != MAP_FAILED) {
    /* The host's handlers must not run in a child that shares its memory. */
    uint64_t all = UINT64_MAX, previous;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &previous, KERNEL_SIGSET_BYTES);
    int pid = __clone(go_between, errand.stacks + 2 * STACK_BYTES, CLONE_VM | CLONE_VFORK, &errand);
    if (pid > 0)
      syscall(SYS_wait4, pid, NULL, __WCLONE, NULL);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &previous, NULL, KERNEL_SIGSET_BYTES);
    munmap(errand.stacks, 2 * STACK_BYTES);
  }
  errno = saved_errno;
  return errand.result;
}
