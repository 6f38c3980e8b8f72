#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

extern const char elementwise_ptx[], rows_ptx[], images_ptx[];

struct driver driver;

static char load_failure[384];
static int device_count;
static bool is_forked_child;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static struct device {
  atomic_bool is_open;
  CUcontext context;
  CUfunction kernels[KERNEL_COUNT];
} devices[MAX_DEVICES_PER_TYPE];

static const char *error_name(CUresult result) {
  const char *name;
  return driver.cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
}

tfc_status driver_check(CUresult result, const char *call) {
  if (result == CUDA_SUCCESS)
    return TFC_OK;
  return backend_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TFC_ERROR_OUT_OF_MEMORY
                                                         : TFC_ERROR_DEVICE,
                      "%s failed with %s", call, error_name(result));
}

static void note_fork(void) {
  is_forked_child = true;
}

static void load(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  bool is_whole = library;
#define BIND(name) is_whole = is_whole && (driver.name = dlsym(library, #name));
  DRIVER_FUNCTIONS(BIND)
  if (!is_whole) {
    snprintf(load_failure, sizeof load_failure,
             "there is no usable CUDA driver (%s); install NVIDIA's driver, or use the CPU",
             dlerror());
    return;
  }
  CUresult result = driver.cuInit(0);
  if (result == CUDA_SUCCESS)
    result = driver.cuDeviceGetCount(&device_count);
  if (result != CUDA_SUCCESS || !device_count)
    snprintf(load_failure, sizeof load_failure,
             "the CUDA driver finds no GPU (%s); check nvidia-smi and CUDA_VISIBLE_DEVICES, or use "
             "the CPU",
             error_name(result));
  pthread_atfork(NULL, NULL, note_fork);
}

static tfc_status refuse_if_forked(void) {
  return is_forked_child ? backend_fail(TFC_ERROR_DEVICE, "CUDA does not work in a forked child; "
                                                          "fork before using it, or use the CPU")
                         : TFC_OK;
}

tfc_status driver_count_devices(int *count) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  if (load_failure[0])
    return backend_fail(TFC_ERROR_DEVICE, "%s", load_failure);
  *count = (int)smaller(device_count, MAX_DEVICES_PER_TYPE);
  return refuse_if_forked();
}

/* An op that is a copy or a library call has no kernel of its name. */
static void find_kernels(struct device *device, CUmodule module) {
#define OP_KERNEL_NAME(name, traits) [OP_##name] = "tfc_" #name,
#define HELPER_KERNEL_NAME(name, traits) [KERNEL_##name] = "tfc_" #name,
  static const char *const names[KERNEL_COUNT] = {OPS_WITH_KERNELS(OP_KERNEL_NAME)
                                                      HELPER_KERNELS(HELPER_KERNEL_NAME)};
  CUfunction function;
  for (int i = 0; i < KERNEL_COUNT; i++)
    if (names[i] && !device->kernels[i] &&
        driver.cuModuleGetFunction(&function, module, names[i]) == CUDA_SUCCESS)
      device->kernels[i] = function;
}

static tfc_status open_device(int index) {
  const char *const sources[] = {elementwise_ptx, rows_ptx, images_ptx};
  struct device *device = &devices[index];
  CUdevice handle;
  TRY(DRIVER_CALL(cuDeviceGet, &handle, index));
  TRY(DRIVER_CALL(cuDevicePrimaryCtxRetain, &device->context, handle));
  TRY(driver_enter(index));
  for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
    CUmodule module;
    CUresult result = driver.cuModuleLoadData(&module, sources[i]);
    if (result != CUDA_SUCCESS)
      return backend_fail(TFC_ERROR_DEVICE,
                          "cuda:%d cannot load the kernels (%s); they need compute capability 7.5",
                          index, error_name(result));
    find_kernels(device, module);
  }
  device->is_open = true;
  return TFC_OK;
}

tfc_status driver_open(int device) {
  if (devices[device].is_open)
    return TFC_OK;
  pthread_mutex_lock(&opening);
  tfc_status status = devices[device].is_open ? TFC_OK : open_device(device);
  pthread_mutex_unlock(&opening);
  return status;
}

tfc_status driver_enter(int device) {
  TRY(refuse_if_forked());
  return DRIVER_CALL(cuCtxSetCurrent, devices[device].context);
}

CUfunction driver_kernel(int device, int kernel) {
  return devices[device].kernels[kernel];
}
