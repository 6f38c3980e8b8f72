/* The driver's functions that launch, copy and allocate. */
#include "hooks/cuda/calls.h"
#include "hooks/cuda/routes.h"

#define DRIVER_ROUTE(id, symbol, base_name, version, default_stream, body, parameters, arguments)  \
  ROUTE(id, symbol, base_name, version, default_stream, CUDA_ERROR_NOT_INITIALIZED, body,          \
        parameters, arguments)

/* A function and its twin for programs whose NULL stream is their thread's own. */
#define TWIN_ROUTES(id, base_name, revision, twin, version, body, parameters, arguments)           \
  DRIVER_ROUTE(id, base_name revision, base_name, version, LEGACY_STREAM, body, parameters,        \
               arguments)                                                                          \
  DRIVER_ROUTE(id##_twin, base_name revision twin, base_name, (version) > 7000 ? (version) : 7000, \
               PER_THREAD_STREAM, body, parameters, arguments)

/* The body of a wrapper. `call` is evaluated only after a success. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define PASS_ON(parameters, arguments, call)                                                       \
  bool is_reported = cuda_call_begin();                                                            \
  int result = REAL(passage, parameters) arguments;                                                \
  return !is_reported ? result                                                                     \
                      : cuda_call_end(result, passage->caller,                                     \
                                      result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY \
                                          ? (call)                                                 \
                                          : (struct agent_device_call){0})
/* NOLINTEND(bugprone-macro-parentheses) */

static CUstream meant(const struct passage *passage, CUstream stream) {
  bool is_per_thread = !stream && passage->route->default_stream == PER_THREAD_STREAM;
  return is_per_thread ? CU_STREAM_PER_THREAD : stream;
}

/* ---- Launches ---- */

#define GEOMETRY                                                                                   \
  CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,          \
      unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **values
#define GEOMETRY_ARGUMENTS                                                                         \
  kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, values
#define CALL_OF_GEOMETRY                                                                           \
  cuda_call_of_launch(kernel, meant(passage, stream), (uint32_t[]){grid_x, grid_y, grid_z},        \
                      (uint32_t[]){block_x, block_y, block_z})

static int launch(const struct passage *passage, GEOMETRY, void **extra) {
  PASS_ON((GEOMETRY, void **extra), (GEOMETRY_ARGUMENTS, extra), CALL_OF_GEOMETRY);
}
TWIN_ROUTES(launch, "cuLaunchKernel", "", "_ptsz", 4000, launch, (GEOMETRY, void **extra),
            (GEOMETRY_ARGUMENTS, extra))

static int launch_cooperative(const struct passage *passage, GEOMETRY) {
  PASS_ON((GEOMETRY), (GEOMETRY_ARGUMENTS), CALL_OF_GEOMETRY);
}
TWIN_ROUTES(launch_cooperative, "cuLaunchCooperativeKernel", "", "_ptsz", 9000, launch_cooperative,
            (GEOMETRY), (GEOMETRY_ARGUMENTS))

#define CONFIGURED const CUlaunchConfig *config, CUfunction kernel, void **values, void **extra

static int launch_configured(const struct passage *passage, CONFIGURED) {
  PASS_ON((CONFIGURED), (config, kernel, values, extra),
          cuda_call_of_configured_launch(kernel, config, meant(passage, config->hStream)));
}
TWIN_ROUTES(launch_configured, "cuLaunchKernelEx", "", "_ptsz", 11060, launch_configured,
            (CONFIGURED), (config, kernel, values, extra))

static int launch_graph(const struct passage *passage, CUgraphExec graph, CUstream stream) {
  PASS_ON((CUgraphExec, CUstream), (graph, stream), cuda_call_of_graph(meant(passage, stream)));
}
TWIN_ROUTES(launch_graph, "cuGraphLaunch", "", "_ptsz", 10000, launch_graph,
            (CUgraphExec graph, CUstream stream), (graph, stream))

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
