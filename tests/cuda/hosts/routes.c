/* Launches a kernel once by each route, and prints how often it ran. */
#include "tests/cuda/gpu.h"

#include <dlfcn.h>
#include <stdio.h>

#define REPLAYS 3
#define PER_THREAD CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM

extern __typeof__(cuLaunchKernel) cuLaunchKernel_ptsz;

static CUfunction kernel;
static struct addition job = {.count = 1, .amount = 1};
static void *values[] = {&job};

static void *fetch(__typeof__(cuGetProcAddress) *get, const char *name, cuuint64_t flags) {
  void *function;
  MUST(get(name, &function, CUDA_VERSION, flags, NULL));
  return function;
}

static void launch_plain(void *function, CUstream stream) {
  __typeof__(cuLaunchKernel) *launch = function;
  MUST(launch(kernel, 2, 1, 1, 32, 1, 1, 0, stream, values, NULL)); /* plain */
  MUST(cuCtxSynchronize());
}

static void launch_others(__typeof__(cuGetProcAddress) *get, cuuint64_t flags) {
  __typeof__(cuLaunchKernelEx) *configured = fetch(get, "cuLaunchKernelEx", flags);
  __typeof__(cuLaunchCooperativeKernel) *cooperative =
      fetch(get, "cuLaunchCooperativeKernel", flags);
  CUlaunchConfig config = {2, 1, 1, 32, 1, 1, .hStream = NULL};
  MUST(configured(&config, kernel, values, NULL));               /* configured */
  MUST(cooperative(kernel, 2, 1, 1, 32, 1, 1, 0, NULL, values)); /* cooperative */
  MUST(cuCtxSynchronize());
}

static void replay_graph(CUstream stream) {
  CUgraph graph;
  CUgraphExec ready;
  MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  MUST(cuLaunchKernel(kernel, 2, 1, 1, 32, 1, 1, 0, stream, values, NULL)); /* captured */
  MUST(cuStreamEndCapture(stream, &graph));
  MUST(cuGraphInstantiate(&ready, graph, 0));
  for (int i = 0; i < REPLAYS; i++)
    MUST(cuGraphLaunch(ready, stream)); /* replayed */
}

int main(void) {
  CUstream stream = gpu_start();
  float total = 0;
  kernel = gpu_add_kernel();
  job.values = gpu_allocate(sizeof total);
  gpu_write(job.values, &total, sizeof total);
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  /* As the CUDA runtime does it. */
  void *get = fetch(dlsym(driver, "cuGetProcAddress_v2"), "cuGetProcAddress", 0);

  launch_plain(cuLaunchKernel, stream);
  launch_plain(cuLaunchKernel_ptsz, NULL);
  launch_plain(dlsym(driver, "cuLaunchKernel"), stream);
  launch_plain(dlsym(driver, "cuLaunchKernel_ptsz"), NULL);
  launch_plain(dlsym(RTLD_DEFAULT, "cuLaunchKernel"), stream);
  launch_plain(fetch(cuGetProcAddress, "cuLaunchKernel", 0), stream);
  launch_plain(fetch(get, "cuLaunchKernel", 0), NULL);
  launch_plain(fetch(get, "cuLaunchKernel", PER_THREAD), NULL);
  launch_others(get, 0);
  launch_others(get, PER_THREAD);
  replay_graph(stream);
  gpu_read(&total, job.values, sizeof total);
  MUST(cuMemFree((CUdeviceptr)job.values));
  printf("%.0f\n", total);
  return 0;
}
