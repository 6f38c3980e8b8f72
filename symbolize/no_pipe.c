#include "symbolize/no_pipe.h"

#include "common/linking/patch.h"

#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No open file has this number, so close() and fcntl() on it do no harm. */
#define PRETENDED (-2)

static int pretend_pipe(int ends[2]) {
  ends[0] = ends[1] = PRETENDED;
  return 0;
}

static ssize_t pretend_read(int fd, void *buffer, size_t size) {
  if (fd != PRETENDED)
    return read(fd, buffer, size);
  errno = EAGAIN;
  return -1;
}

/* The kernel reads a signal set before it refuses an unknown way to apply it. */
static ssize_t pretend_write(int fd, const void *bytes, size_t size) {
  if (fd != PRETENDED)
    return write(fd, bytes, size);
  uintptr_t word = (uintptr_t)bytes & ~(uintptr_t)7;
  bool is_readable =
      word && syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) && errno == EINVAL;
  return is_readable ? (ssize_t)size : -1;
}

static long pretend_syscall(long number, long a, long b, long c, long d, long e, long f) {
  return number == SYS_write && (int)a == PRETENDED ? pretend_write(PRETENDED, (void *)b, c)
                                                    : syscall(number, a, b, c, d, e, f);
}

void take_away_pipe(void *libunwind) {
  bool catches_writes = patch_import(libunwind, "syscall", (void *)pretend_syscall);
  catches_writes |= patch_import(libunwind, "write", (void *)pretend_write);
  if (!catches_writes || !patch_import(libunwind, "read", (void *)pretend_read))
    return;
  patch_import(libunwind, "pipe", (void *)pretend_pipe);
  patch_import(libunwind, "pipe2", (void *)pretend_pipe);
}
