#define UNW_LOCAL_ONLY
#include "symbolize/capture.h"

#include <dlfcn.h>
#include <errno.h>
#include <libunwind.h>
#include <stdatomic.h>

static __typeof__(unw_backtrace) *_Atomic backtrace_function;
static atomic_bool attempted;

bool capture_prepare(void) {
  if (atomic_load(&attempted))
    return backtrace_function != NULL;
  int saved_errno = errno;
  void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
  if (library)
    backtrace_function = (__typeof__(unw_backtrace) *)dlsym(library, "unw_backtrace");
  if (!backtrace_function)
    dlerror(); /* or the host's next dlerror() would return ours */
  attempted = true;
  errno = saved_errno;
  return backtrace_function != NULL;
}

size_t capture_stack(const void **addresses, size_t capacity) {
  __typeof__(unw_backtrace) *function = backtrace_function;
  int count = function ? function((void **)addresses, (int)capacity) : 0;
  return count > 0 ? count : 0;
}

void capture_disable(void) {
  attempted = true;
  backtrace_function = NULL;
}
