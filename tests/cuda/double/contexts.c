/* Starting up, devices, contexts, and finding functions. */
#include "tests/cuda/double/double.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PUSHED 8

static struct CUctx_st primaries[DEVICE_COUNT] = {{.device = 0}, {.device = 1}};
static _Thread_local CUcontext pushed[MAX_PUSHED];
static _Thread_local int depth;

CUcontext context_current(void) {
  return pushed[depth];
}

static void start(void) {
  const char *injected = getenv("CUDA_INJECTION64_PATH");
  void *library = injected ? dlopen(injected, RTLD_NOW | RTLD_LOCAL) : NULL;
  int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
  streams_start();
  if (initialize)
    initialize();
}

CUresult cuInit(unsigned flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (flags || (visible && !*visible))
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NO_DEVICE;
  pthread_once(&once, start);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_NO_DEVICE         ? "CUDA_ERROR_NO_DEVICE"
          : error == CUDA_ERROR_INVALID_CONTEXT ? "CUDA_ERROR_INVALID_CONTEXT"
          : error == CUDA_ERROR_INVALID_HANDLE  ? "CUDA_ERROR_INVALID_HANDLE"
          : error == CUDA_ERROR_ASSERT          ? "CUDA_ERROR_ASSERT"
          : error == CUDA_ERROR_OUT_OF_MEMORY   ? "CUDA_ERROR_OUT_OF_MEMORY"
                                                : NULL;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count) {
  *count = DEVICE_COUNT;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < DEVICE_COUNT ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult count_reference(CUdevice device, int change) {
  double_lock();
  primaries[device].references += change;
  return double_unlock(CUDA_SUCCESS);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = &primaries[device];
  return count_reference(device, 1);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return count_reference(device, -1);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active) {
  double_lock();
  *flags = 0;
  *is_active = primaries[device].references > 0;
  return double_unlock(CUDA_SUCCESS);
}

CUresult cuCtxSetCurrent(CUcontext context) {
  pushed[depth] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = context_current();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (depth + 1 == MAX_PUSHED)
    return CUDA_ERROR_INVALID_VALUE;
  pushed[++depth] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (!depth)
    return CUDA_ERROR_INVALID_CONTEXT;
  *context = pushed[depth--];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  if (!context_current())
    return CUDA_ERROR_INVALID_CONTEXT;
  *device = context_current()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  context = context ? context : context_current();
  if (context)
    *id = context->device + 1;
  return context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

extern __typeof__(cuLaunchKernel) cuLaunchKernel_ptsz;
extern __typeof__(cuLaunchKernelEx) cuLaunchKernelEx_ptsz;
extern __typeof__(cuLaunchCooperativeKernel) cuLaunchCooperativeKernel_ptsz;
extern __typeof__(cuGraphLaunch) cuGraphLaunch_ptsz;

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
  static const struct {
    const char *name;
    int since;
    void *legacy, *per_thread;
  } table[] = {
      {"cuLaunchKernel", 4000, cuLaunchKernel, cuLaunchKernel_ptsz},
      {"cuLaunchKernelEx", 11060, cuLaunchKernelEx, cuLaunchKernelEx_ptsz},
      {"cuLaunchCooperativeKernel", 9000, cuLaunchCooperativeKernel,
       cuLaunchCooperativeKernel_ptsz},
      {"cuGraphLaunch", 10000, cuGraphLaunch, cuGraphLaunch_ptsz},
      {"cuMemAlloc", 3020, cuMemAlloc, cuMemAlloc},
      {"cuGetProcAddress", 12000, cuGetProcAddress, cuGetProcAddress},
  };
  bool is_per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  *function = NULL;
  for (size_t i = 0; i < sizeof table / sizeof *table; i++)
    if (!strcmp(table[i].name, name) && version >= table[i].since)
      *function = is_per_thread ? table[i].per_thread : table[i].legacy;
  if (status)
    *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}
