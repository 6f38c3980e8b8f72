#define UNW_LOCAL_ONLY
#include "symbolize/capture.h"

#include "symbolize/no_pipe.h"

#include <dlfcn.h>
#include <errno.h>
#include <libunwind.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The other thread may itself be waiting for this one, so no wait lasts much over half a second. */
#define MOST_PAUSES 2500
#define PAUSE_NS 200000

static __typeof__(unw_backtrace) *_Atomic backtrace_function;
static atomic_bool attempted, is_fork_unsafe, was_cut_off;
static atomic_int unwinders, forks;

/* Returns false if it gave up. It sleeps by a raw call, which a thread cannot be cancelled in. */
static bool wait_for_none(const atomic_int *count) {
  int saved_errno = errno;
  for (int i = 0; i<MOST_PAUSES && * count> 0; i++)
    syscall(SYS_nanosleep, &(struct timespec){0, PAUSE_NS}, NULL);
  errno = saved_errno;
  return *count <= 0;
}

/* `unwinders` is raised before `forks` is read, and a fork does the reverse, so one sees the other.
 */
static void begin_unwinding(void) {
  unwinders++;
  for (bool is_patient = true; is_patient && forks > 0; unwinders++) {
    unwinders--;
    is_patient = wait_for_none(&forks);
  }
}

void capture_before_fork(void) {
  forks++;
  is_fork_unsafe = !wait_for_none(&unwinders);
}

void capture_after_fork_in_parent(void) {
  forks--;
}

void capture_after_fork_in_child(void) {
  if (is_fork_unsafe) {
    attempted = was_cut_off = true;
    backtrace_function = NULL;
  }
  unwinders = forks = 0;
}

bool capture_prepare(void) {
  if (atomic_load(&attempted))
    return backtrace_function != NULL;
  int saved_errno = errno;
  begin_unwinding();
  void *library = dlopen(CAPTURE_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  if (library) {
    take_away_pipe(library);
    backtrace_function = (__typeof__(unw_backtrace) *)dlsym(library, "unw_backtrace");
  }
  if (!backtrace_function)
    dlerror(); /* or the host's next dlerror() would return ours */
  attempted = true;
  unwinders--;
  errno = saved_errno;
  return backtrace_function != NULL;
}

const char *capture_remedy(void) {
  return was_cut_off ? "this process was forked while another thread read its stack"
                     : CAPTURE_LIBRARY_REMEDY;
}

size_t capture_stack(const void **addresses, size_t capacity) {
  __typeof__(unw_backtrace) *function = backtrace_function;
  if (!function)
    return 0;
  begin_unwinding();
  int count = function((void **)addresses, (int)capacity);
  unwinders--;
  return count > 0 ? count : 0;
}
