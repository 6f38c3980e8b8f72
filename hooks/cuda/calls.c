#include "hooks/cuda/calls.h"

#include "common/base/memo.h"
#include "common/settings/options.h"
#include "hooks/cuda/cupti.h"
#include "hooks/kit/sites.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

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

static void *loaded_function(const char *library_name, const char *name) {
  void *library = dlopen(library_name, RTLD_LAZY | RTLD_NOLOAD),
       *function = library ? dlsym(library, name) : NULL;
  dlerror();
  return function;
}

void *cuda_driver_function(const char *name) {
  return loaded_function("libcuda.so.1", name);
}

static void bind_driver(void) {
  driver.get_device = cuda_driver_function("cuCtxGetDevice");
  driver.name_function = cuda_driver_function("cuFuncGetName");
  driver.name_kernel = cuda_driver_function("cuKernelGetName");
  driver.is_bound = true;
}

uint32_t cuda_call_current_device(void) {
  CUdevice device;
  if (!driver.is_bound)
    bind_driver();
  return driver.get_device && driver.get_device(&device) == CUDA_SUCCESS ? device : 0;
}

bool cuda_call_is_hosts(void) {
  return !current.is_open && !agent_is_at_work();
}

void cuda_call_flush_unless_in_op(void) {
  if (!agent_op_in_flight())
    agent_flush_scans();
}

bool cuda_call_begin(void) {
  if (!cuda_call_is_hosts())
    return false;
  cuda_call_flush_unless_in_op();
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
    const struct agent_running_op *op = agent_op_in_flight();
    call.device_index = op && op->is_on_gpu && call.kind == DEVICE_KERNEL
                            ? op->device_index
                            : cuda_call_current_device();
    call.correlation = current.correlation;
    if (!op && !(call.site = python_site()))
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

uint64_t cuda_kernel_key(CUfunction kernel) {
  return hash_combine(hash_combine(1, unloads), (uintptr_t)kernel);
}

/* What is launched may be a CUkernel in place of a CUfunction. */
static agent_name kernel_name(CUfunction kernel) {
  uint64_t key = cuda_kernel_key(kernel);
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

/* "void ns::add<float>(int)" becomes "ns::add". */
static char *bare_name(char *signature) {
  static const char unnamed[] = "(anonymous namespace)";
  char *name = signature + (starts_with(signature, "void ") ? strlen("void ") : 0), *end = name;
  while (starts_with(end += strcspn(end, "<("), unnamed))
    end += strlen(unnamed);
  *end = '\0';
  return name;
}

/* Only a C++ library that the host has loaded will do, as loading one could change which it gets.
 */
agent_name cuda_kernel_op_name(CUfunction kernel) {
  enum { IS_NCCLS = 1 };
  static struct memo op_names;
  agent_name mangled = kernel_name(kernel);
  uint64_t known = memo_find(&op_names, mangled);
  if (known)
    return known >> 1;
  const char *text = agent_text_of(mangled);
  char *(*demangle)(const char *, char *, size_t *, int *) =
      starts_with(text, "_Z") ? loaded_function("libstdc++.so.6", "__cxa_demangle") : NULL;
  char *signature = demangle ? demangle(text, NULL, NULL, &(int){0}) : NULL;
  text = signature ? bare_name(signature) : text;
  known = starts_with(text, "nccl") ? IS_NCCLS : (uint64_t)agent_name_of(text) << 1;
  free(signature);
  memo_put(&op_names, mangled, known);
  return known >> 1;
}

struct agent_device_call cuda_call_of_graph(CUstream stream) {
  return (struct agent_device_call){
      .kind = DEVICE_GRAPH, .name = agent_name_of("graph"), .stream = (uintptr_t)stream};
}

struct agent_device_call
cuda_call_of_configured_launch(CUfunction kernel, const CUlaunchConfig *config, CUstream stream) {
  return cuda_call_of_launch(kernel, stream,
                             (uint32_t[]){config->gridDimX, config->gridDimY, config->gridDimZ},
                             (uint32_t[]){config->blockDimX, config->blockDimY, config->blockDimZ});
}
