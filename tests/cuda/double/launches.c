/* Modules and launches. A kernel is the host's build of the function that the PTX names. */
#include "tests/cuda/double/double.h"
#include "tests/cuda/double/threads.h"

#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CUmod_st {
  const char *ptx; /* NULL for a binary, whose kernels do nothing */
  CUcontext context;
};

struct CUfunc_st {
  CUcontext context;
  void *code;
  size_t argument_bytes; /* of its one struct, or 0 if it takes words */
  size_t argument_count;
  char name[];
};

CUresult cuModuleLoadData(CUmodule *module, const void *ptx) {
  *module = malloc(sizeof **module);
  **module = (struct CUmod_st){strncmp(ptx, "//", 2) ? NULL : ptx, context_current()};
  return context_current() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

/* Just past the name of a parameter, where it is declared. NULL if there is no such parameter. */
static const char *find_parameter(CUmodule module, const char *kernel, size_t index) {
  char name[512];
  snprintf(name, sizeof name, " %s_param_%zu", kernel, index);
  const char *declaration = module->ptx ? strstr(module->ptx, name) : NULL;
  return declaration ? declaration + strlen(name) : NULL;
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule module, const char *name) {
  const char *first = find_parameter(module, name, 0);
  void *code = first ? dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name) : NULL;
  if (!code && module->ptx)
    return CUDA_ERROR_NOT_FOUND;
  CUfunction function = *found = malloc(sizeof *function + strlen(name) + 1);
  *function = (struct CUfunc_st){module->context, code,
                                 first && *first == '[' ? strtoul(first + 1, NULL, 10) : 0, 0};
  while (find_parameter(module, name, function->argument_count))
    function->argument_count++;
  memcpy(function->name, name, strlen(name) + 1);
  return CUDA_SUCCESS;
}

static size_t parameter_bytes(CUfunction function) {
  return function->argument_bytes ? function->argument_bytes : sizeof(uint64_t);
}

EXPORT CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset,
                                   size_t *size) {
  *size = parameter_bytes(function);
  *offset = index * *size;
  return index < function->argument_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncGetName(const char **name, CUfunction function) {
  *name = function->name;
  return CUDA_SUCCESS;
}

struct launch {
  char argument[SIMT_MAX_ARGUMENT];
  CUfunction function;
  unsigned blocks, threads;
};

static void run_launch(struct task *task) {
  const struct launch *launch = (void *)task->data;
  simt_run(launch->function->code, launch->argument, launch->function->argument_bytes,
           launch->blocks, launch->threads);
}

static CUresult queue_launch(const cuLaunchKernel_params *request) {
  CUfunction function = request->f;
  if (!function || function->context != context_current())
    return CUDA_ERROR_INVALID_HANDLE;
  if (!function->code)
    return LOCKED(stream_add(request->hStream, task_new(NULL, 0)));
  if (!request->gridDimX || !request->blockDimX || request->blockDimX > SIMT_MAX_THREADS ||
      request->gridDimY * request->gridDimZ * request->blockDimY * request->blockDimZ != 1)
    return CUDA_ERROR_INVALID_VALUE;
  struct task *task = task_new(run_launch, sizeof(struct launch));
  struct launch *launch = (void *)task->data;
  for (size_t i = 0, bytes = parameter_bytes(function); i < function->argument_count; i++)
    memcpy(launch->argument + i * bytes, request->kernelParams[i], bytes);
  launch->function = function;
  launch->blocks = request->gridDimX;
  launch->threads = request->blockDimX;
  task->kernel_name = function->name;
  return LOCKED(stream_add(request->hStream, task));
}

static CUresult launch(const char *name, const void *parameters, cuLaunchKernel_params request) {
  call_begin(name, parameters ? parameters : &request);
  return call_end(name, parameters ? parameters : &request, queue_launch(&request));
}

#define GEOMETRY                                                                                   \
  CUfunction f, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,         \
      unsigned z, unsigned shared, CUstream stream, void **values
#define REQUEST(stream)                                                                            \
  (cuLaunchKernel_params) {                                                                        \
    f, grid_x, grid_y, grid_z, x, y, z, shared, stream, values, NULL                               \
  }
#define PER_THREAD(stream) ((stream) ? (stream) : CU_STREAM_PER_THREAD)

CUresult cuLaunchKernel(GEOMETRY, void **extra) {
  return extra ? CUDA_ERROR_NOT_SUPPORTED : launch("cuLaunchKernel", NULL, REQUEST(stream));
}

EXPORT CUresult cuLaunchKernel_ptsz(GEOMETRY, void **extra) {
  return extra ? CUDA_ERROR_NOT_SUPPORTED
               : launch("cuLaunchKernel", NULL, REQUEST(PER_THREAD(stream)));
}

CUresult cuLaunchCooperativeKernel(GEOMETRY) {
  return launch("cuLaunchCooperativeKernel", NULL, REQUEST(stream));
}

EXPORT CUresult cuLaunchCooperativeKernel_ptsz(GEOMETRY) {
  return launch("cuLaunchCooperativeKernel", NULL, REQUEST(PER_THREAD(stream)));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction f, void **values, void **extra) {
  return launch("cuLaunchKernelEx", &(cuLaunchKernelEx_params){c, f, values, extra},
                (cuLaunchKernel_params){f, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX,
                                        c->blockDimY, c->blockDimZ, 0, c->hStream, values, NULL});
}

EXPORT CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction f, void **values,
                                      void **extra) {
  CUlaunchConfig own = *config;
  own.hStream = PER_THREAD(own.hStream);
  return cuLaunchKernelEx(&own, f, values, extra);
}
