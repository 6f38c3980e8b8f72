#include "hooks/cuda/calls.h"

#include "common/base/memo.h"
#include "common/settings/options.h"
#include "hooks/cuda/cupti.h"
#include "hooks/kit/sites.h"

#include <dlfcn.h>
#include <errno.h>

static const struct agent_host host = {.name = "cuda"};

static AGENT_THREAD_LOCAL struct {
  bool is_open;
  uint32_t correlation;
} current;

static struct {
  atomic_bool is_bound;
  CUresult (*_Atomic get_device)(CUdevice *);
  /* NULL before CUDA 12.3. */
  CUresult (*_Atomic name_function)(const char **, CUfunction);
  CUresult (*_Atomic name_kernel)(const char **, CUfunction);
} driver;

static void bind_driver(void) {
  void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library) {
    driver.get_device = dlsym(library, "cuCtxGetDevice");
    driver.name_function = dlsym(library, "cuFuncGetName");
    driver.name_kernel = dlsym(library, "cuKernelGetName");
  }
  dlerror();
  driver.is_bound = true;
}

uint32_t cuda_call_current_device(void) {
  CUdevice device;
  if (!driver.is_bound)
    bind_driver();
  return driver.get_device && driver.get_device(&device) == CUDA_SUCCESS ? device : 0;
}

bool cuda_call_begin(void) {
  if (current.is_open || agent_is_at_work())
    return false;
  current.is_open = true;
  if (options_get()->cupti)
    cupti_start();
  current.correlation = 0;
  return true;
}

bool cuda_call_correlate(uint32_t correlation) {
  if (current.is_open && !current.correlation)
    current.correlation = correlation;
  return current.is_open;
}

int cuda_call_end(int result, const void *caller, struct agent_device_call call) {
  int saved_errno = errno;
  if (result == CUDA_SUCCESS) {
    call.device_index = cuda_call_current_device();
    call.correlation = current.correlation;
    if (!agent_op_in_flight() && !(call.site = python_site()))
      call.site = agent_site_of_stack(caller);
    agent_device_call(&host, &call);
  } else if (result == CUDA_ERROR_OUT_OF_MEMORY && call.kind == DEVICE_ALLOCATION) {
    agent_device_refusal(call.bytes, cuda_call_current_device());
  }
  current.is_open = false;
  errno = saved_errno;
  return result;
}

static struct memo kernel_names;
static _Atomic uint64_t unloads;

void cuda_call_forget_kernels(void) {
  unloads++;
}

/* What is launched may be a CUkernel in place of a CUfunction. */
static agent_name kernel_name(CUfunction kernel) {
  uint64_t key = hash_combine(hash_combine(1, unloads), (uintptr_t)kernel);
  agent_name name = memo_find(&kernel_names, key);
  const char *text = NULL;
  if (name)
    return name;
  if (!driver.is_bound)
    bind_driver();
  if ((!driver.name_function || driver.name_function(&text, kernel) != CUDA_SUCCESS) &&
      (!driver.name_kernel || driver.name_kernel(&text, kernel) != CUDA_SUCCESS))
    text = NULL;
  if ((name = agent_name_of(text ? text : "a kernel with no name")))
    memo_put(&kernel_names, key, name);
  return name;
}

struct agent_device_call cuda_call_of_launch(CUfunction kernel, CUstream stream,
                                             const uint32_t grid[3], const uint32_t block[3]) {
  return (struct agent_device_call){.kind = DEVICE_KERNEL,
                                    .name = kernel_name(kernel),
                                    .stream = (uintptr_t)stream,
                                    .grid = {grid[0], grid[1], grid[2]},
                                    .block = {block[0], block[1], block[2]}};
}

struct agent_device_call
cuda_call_of_configured_launch(CUfunction kernel, const CUlaunchConfig *config, CUstream stream) {
  return cuda_call_of_launch(kernel, stream,
                             (uint32_t[]){config->gridDimX, config->gridDimY, config->gridDimZ},
                             (uint32_t[]){config->blockDimX, config->blockDimY, config->blockDimZ});
}

struct agent_device_call cuda_call_of_graph(CUstream stream) {
  return (struct agent_device_call){
      .kind = DEVICE_GRAPH, .name = agent_name_of("graph"), .stream = (uintptr_t)stream};
}
