/* Another preloaded library, which finds what it wraps with RTLD_NEXT. If that meant "after the
 * agent", it would find itself. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>

__attribute__((visibility("default"))) CUresult cuInit(unsigned flags) {
  __typeof__(cuInit) *next = dlsym(RTLD_NEXT, "cuInit");
  Dl_info own, found;
  dladdr("", &own);
  if (!next || !dladdr(next, &found) || found.dli_fbase == own.dli_fbase)
    return CUDA_ERROR_UNKNOWN;
  fputs("the neighbour found the driver\n", stderr);
  return next(flags);
}
