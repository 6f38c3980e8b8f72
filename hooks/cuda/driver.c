/* The driver's functions that launch, copy and allocate. */
#include "hooks/cuda/arguments.h"
#include "hooks/cuda/wrappers.h"

#include <errno.h>

/* ---- Launches ---- */

#define GEOMETRY                                                                                   \
  CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,          \
      unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **values
#define GEOMETRY_ARGUMENTS                                                                         \
  kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, values
#define LAUNCH_OF_GEOMETRY(extra)                                                                  \
  {                                                                                                \
    kernel, meant(passage, stream), {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, values, \
        extra, false, NULL                                                                         \
  }

struct launch {
  CUfunction kernel;
  CUstream stream;
  uint32_t grid[3], block[3];
  void **values, **extra;

  bool is_reported;
  struct agent_kernel_op *op;
};

static struct agent_kernel_op *begin_op(const struct launch *launch) {
  uint64_t words[MAX_ARGUMENT_WORDS];
  struct agent_kernel kernel = {.name = cuda_kernel_op_name(launch->kernel),
                                .stream = launch->stream,
                                .threads = 1,
                                .words = words};
  if (!kernel.name)
    return NULL;
  for (int axis = 0; axis < 3; axis++)
    kernel.threads *= (uint64_t)launch->grid[axis] * launch->block[axis];
  kernel.device_index = cuda_call_current_device();
  kernel.word_count = cuda_argument_words(launch->kernel, launch->values, launch->extra, words);
  return agent_kernel_begins(&kernel);
}

static void launch_begins(struct launch *launch) {
  if (!cuda_call_is_hosts())
    return;
  agent_driver_is_hooked(true);
  agent_note_launch(launch->stream);
  int saved_errno = errno;
  if (agent_wants_kernel())
    launch->op = begin_op(launch);
  errno = saved_errno;
  if (agent_step_is_guarded())
    cuda_call_flush_unless_in_op();
  else
    launch->is_reported = cuda_call_begin();
}

static int launch_ends(const struct launch *launch, const struct passage *passage, int result) {
  if (launch->is_reported)
    cuda_call_end(
        result, passage->caller,
        result ? (struct agent_device_call){0}
               : cuda_call_of_launch(launch->kernel, launch->stream, launch->grid, launch->block));
  if (launch->op)
    agent_kernel_ends(launch->op, result == CUDA_SUCCESS);
  return result;
}

static int launch(const struct passage *passage, GEOMETRY, void **extra) {
  struct launch own = LAUNCH_OF_GEOMETRY(extra);
  launch_begins(&own);
  return launch_ends(&own, passage,
                     REAL(passage, (GEOMETRY, void **extra))(GEOMETRY_ARGUMENTS, extra));
}
TWIN_ROUTES(launch, "cuLaunchKernel", "", "_ptsz", 4000, launch, (GEOMETRY, void **extra),
            (GEOMETRY_ARGUMENTS, extra))

static int launch_cooperative(const struct passage *passage, GEOMETRY) {
  struct launch own = LAUNCH_OF_GEOMETRY(NULL);
  launch_begins(&own);
  return launch_ends(&own, passage, REAL(passage, (GEOMETRY))(GEOMETRY_ARGUMENTS));
}
TWIN_ROUTES(launch_cooperative, "cuLaunchCooperativeKernel", "", "_ptsz", 9000, launch_cooperative,
            (GEOMETRY), (GEOMETRY_ARGUMENTS))

#define CONFIGURED const CUlaunchConfig *config, CUfunction kernel, void **values, void **extra

static int launch_configured(const struct passage *passage, CONFIGURED) {
  if (!config)
    return REAL(passage, (CONFIGURED))(config, kernel, values, extra);
  struct launch own = {kernel,
                       meant(passage, config->hStream),
                       {config->gridDimX, config->gridDimY, config->gridDimZ},
                       {config->blockDimX, config->blockDimY, config->blockDimZ},
                       values,
                       extra,
                       false,
                       NULL};
  launch_begins(&own);
  return launch_ends(&own, passage, REAL(passage, (CONFIGURED))(config, kernel, values, extra));
}
TWIN_ROUTES(launch_configured, "cuLaunchKernelEx", "", "_ptsz", 11060, launch_configured,
            (CONFIGURED), (config, kernel, values, extra))

static int unload(const struct passage *passage, void *module) {
  cuda_call_forget_kernels();
  return REAL(passage, (void *))(module);
}
DRIVER_ROUTE(unload_module, "cuModuleUnload", "cuModuleUnload", 2000, STREAMLESS, unload,
             (void *module), (module))
DRIVER_ROUTE(unload_library, "cuLibraryUnload", "cuLibraryUnload", 12000, STREAMLESS, unload,
             (void *library), (library))

/* ---- Memory. Host and device addresses are passed alike. ---- */

static struct agent_device_call call_on_memory(const struct passage *passage, enum device_work kind,
                                               CUdeviceptr address, size_t bytes, CUstream stream) {
  return (struct agent_device_call){.kind = kind,
                                    .name = agent_name_of(passage->route->base_name),
                                    .stream = (uintptr_t)meant(passage, stream),
                                    .address = address,
                                    .bytes = bytes};
}

#define COPY CUdeviceptr to, CUdeviceptr from, size_t bytes

static int copy(const struct passage *passage, COPY) {
  PASS_ON((COPY), (to, from, bytes), call_on_memory(passage, DEVICE_COPY, to, bytes, NULL));
}

static int copy_later(const struct passage *passage, COPY, CUstream stream) {
  PASS_ON((COPY, CUstream), (to, from, bytes, stream),
          call_on_memory(passage, DEVICE_COPY, to, bytes, stream));
}

#define COPY_ROUTES(id, base_name, revision, version)                                              \
  TWIN_ROUTES(id, base_name, revision, "_ptds", version, copy, (COPY), (to, from, bytes))          \
  TWIN_ROUTES(id##_later, base_name "Async", revision, "_ptsz", version, copy_later,               \
              (COPY, CUstream stream), (to, from, bytes, stream))

COPY_ROUTES(copy_any, "cuMemcpy", "", 4000)
COPY_ROUTES(upload, "cuMemcpyHtoD", "_v2", 3020)
COPY_ROUTES(download, "cuMemcpyDtoH", "_v2", 3020)
COPY_ROUTES(copy_within, "cuMemcpyDtoD", "_v2", 3020)

static int allocate(const struct passage *passage, CUdeviceptr *address, size_t bytes) {
  PASS_ON((CUdeviceptr *, size_t), (address, bytes),
          call_on_memory(passage, DEVICE_ALLOCATION, result ? 0 : *address, bytes, NULL));
}
DRIVER_ROUTE(allocate, "cuMemAlloc_v2", "cuMemAlloc", 3020, STREAMLESS, allocate,
             (CUdeviceptr * address, size_t bytes), (address, bytes))

static int allocate_later(const struct passage *passage, CUdeviceptr *address, size_t bytes,
                          CUstream stream) {
  PASS_ON((CUdeviceptr *, size_t, CUstream), (address, bytes, stream),
          call_on_memory(passage, DEVICE_ALLOCATION, result ? 0 : *address, bytes, stream));
}
TWIN_ROUTES(allocate_later, "cuMemAllocAsync", "", "_ptsz", 11020, allocate_later,
            (CUdeviceptr * address, size_t bytes, CUstream stream), (address, bytes, stream))

#define PHYSICAL CUdeviceptr *handle, size_t bytes, const void *properties, unsigned long long flags

static int allocate_physical(const struct passage *passage, PHYSICAL) {
  PASS_ON((PHYSICAL), (handle, bytes, properties, flags),
          call_on_memory(passage, DEVICE_ALLOCATION, result ? 0 : *handle, bytes, NULL));
}
DRIVER_ROUTE(allocate_physical, "cuMemCreate", "cuMemCreate", 10020, STREAMLESS, allocate_physical,
             (PHYSICAL), (handle, bytes, properties, flags))

static int release(const struct passage *passage, CUdeviceptr address) {
  PASS_ON((CUdeviceptr), (address), call_on_memory(passage, DEVICE_RELEASE, address, 0, NULL));
}
DRIVER_ROUTE(release, "cuMemFree_v2", "cuMemFree", 3020, STREAMLESS, release, (CUdeviceptr address),
             (address))
DRIVER_ROUTE(release_physical, "cuMemRelease", "cuMemRelease", 10020, STREAMLESS, release,
             (CUdeviceptr handle), (handle))

static int release_later(const struct passage *passage, CUdeviceptr address, CUstream stream) {
  PASS_ON((CUdeviceptr, CUstream), (address, stream),
          call_on_memory(passage, DEVICE_RELEASE, address, 0, stream));
}
TWIN_ROUTES(release_later, "cuMemFreeAsync", "", "_ptsz", 11020, release_later,
            (CUdeviceptr address, CUstream stream), (address, stream))
