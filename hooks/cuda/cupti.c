#include "hooks/cuda/cupti.h"

#include "agent/api/process.h"
#include "common/linking/binding.h"
#include "common/settings/options.h"
#include "hooks/cuda/calls.h"
#include "hooks/cuda/routes.h"

#include <cupti.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define BUFFER_BYTES (1 << 20)
#define FLUSH_PERIOD_MS 1000
#define TIMES "the times of GPU kernels"

#define CUPTI_FUNCTIONS(X)                                                                         \
  X(cuptiSubscribe)                                                                                \
  X(cuptiEnableCallback)                                                                           \
  X(cuptiActivityRegisterCallbacks)                                                                \
  X(cuptiActivityEnable)                                                                           \
  X(cuptiActivityFlushPeriod)                                                                      \
  X(cuptiActivityFlushAll)                                                                         \
  X(cuptiActivityGetNextRecord)                                                                    \
  X(cuptiActivityGetNumDroppedRecords)

#define DECLARE_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
static struct { CUPTI_FUNCTIONS(DECLARE_POINTER) } cupti;
static pid_t owner;

/* ---- Activity records. Later revisions of each keep the fields read here where they are. ---- */

static void read_record(const CUpti_Activity *record) {
  const CUpti_ActivityKernel9 *kernel = (const void *)record;
  const CUpti_ActivityMemcpy5 *copy = (const void *)record;
  struct agent_device_time time = {0};
  uint64_t end = 0;
  if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    time = (struct agent_device_time){DEVICE_KERNEL,    agent_name_of(kernel->name),
                                      kernel->deviceId, kernel->correlationId,
                                      kernel->streamId, .start_ns = kernel->start};
    end = kernel->end;
  } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    time = (struct agent_device_time){DEVICE_COPY,    agent_name_of("copy"),
                                      copy->deviceId, copy->correlationId,
                                      copy->streamId, .start_ns = copy->start};
    end = copy->end;
  }
  /* A forced flush also delivers work that has not finished. */
  if (!time.start_ns || end < time.start_ns)
    return;
  time.duration_ns = end - time.start_ns;
  agent_device_time(&time);
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
  *buffer = malloc(BUFFER_BYTES);
  *size = *buffer ? BUFFER_BYTES : 0;
  *most_records = 0;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                        size_t used) {
  size_t dropped = 0;
  (void)size;
  for (CUpti_Activity *record = NULL;
       cupti.cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;)
    read_record(record);
  free(buffer);
  if (cupti.cuptiActivityGetNumDroppedRecords(context, stream, &dropped) == CUPTI_SUCCESS &&
      dropped)
    agent_unwatched(TIMES " that CUPTI dropped", "free some host memory");
}

/* ---- Driver calls ---- */

#define WITH_TWIN(name, twin) CUPTI_DRIVER_TRACE_CBID_##name, CUPTI_DRIVER_TRACE_CBID_##name##twin

static const CUpti_CallbackId correlated[] = {
    WITH_TWIN(cuLaunchKernel, _ptsz),   WITH_TWIN(cuLaunchCooperativeKernel, _ptsz),
    WITH_TWIN(cuLaunchKernelEx, _ptsz), WITH_TWIN(cuGraphLaunch, _ptsz),
    WITH_TWIN(cuMemcpy, _ptds),         WITH_TWIN(cuMemcpyAsync, _ptsz),
    WITH_TWIN(cuMemcpyHtoD_v2, _ptds),  WITH_TWIN(cuMemcpyHtoDAsync_v2, _ptsz),
    WITH_TWIN(cuMemcpyDtoH_v2, _ptds),  WITH_TWIN(cuMemcpyDtoHAsync_v2, _ptsz),
    WITH_TWIN(cuMemcpyDtoD_v2, _ptds),  WITH_TWIN(cuMemcpyDtoDAsync_v2, _ptsz),
};

/* A twin, and a cooperative launch, start with the same parameters. */
static bool describe_launch(CUpti_CallbackId id, const void *parameters,
                            struct agent_device_call *call) {
  const cuLaunchKernel_params *plain = parameters;
  const cuLaunchKernelEx_params *configured = parameters;
  const cuGraphLaunch_params *graph = parameters;
  switch (id) {
  case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
  case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
  case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel:
  case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz:
    *call = cuda_call_of_launch(plain->f, plain->hStream,
                                (uint32_t[]){plain->gridDimX, plain->gridDimY, plain->gridDimZ},
                                (uint32_t[]){plain->blockDimX, plain->blockDimY, plain->blockDimZ});
    return true;
  case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
  case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
    *call = cuda_call_of_configured_launch(configured->f, configured->config,
                                           configured->config->hStream);
    return true;
  case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch:
  case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz:
    *call = cuda_call_of_graph(graph->hStream);
    return true;
  default:
    return false;
  }
}

/* Where nothing is interposed, this is the only sight of a launch. */
static void on_driver_call(void *reports_launches, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                           const void *details) {
  const CUpti_CallbackData *data = details;
  struct agent_device_call call;
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || cuda_call_correlate(data->correlationId) ||
      !reports_launches || data->callbackSite != CUPTI_API_EXIT ||
      *(const CUresult *)data->functionReturnValue != CUDA_SUCCESS ||
      !describe_launch(id, data->functionParams, &call) || !cuda_call_begin())
    return;
  cuda_call_correlate(data->correlationId);
  cuda_call_end(CUDA_SUCCESS, __builtin_return_address(0), call);
}

/* ---- Starting and ending ---- */

/* A second copy of CUPTI would fight with the one that a framework has brought. */
static bool bind_cupti(void) {
  static const char *const names[] = {"libcupti.so.13", "libcupti.so.12"};
  static const char *const toolkit[] = {"/usr/local/cuda/lib64/libcupti.so",
                                        "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so"};
  void *library = NULL;
  for (size_t i = 0; !library && i < ARRAY_LENGTH(names); i++)
    library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
  for (size_t i = 0; !library && i < ARRAY_LENGTH(names); i++)
    library = dlopen(names[i], RTLD_LAZY | RTLD_LOCAL);
  for (size_t i = 0; !library && i < ARRAY_LENGTH(toolkit); i++)
    library = dlopen(toolkit[i], RTLD_LAZY | RTLD_LOCAL);
  dlerror();
#define BINDING(name) {#name, &cupti.name},
  static const struct symbol_binding functions[] = {CUPTI_FUNCTIONS(BINDING)};
  return library && !bind_symbols(library, functions, ARRAY_LENGTH(functions));
}

/* At exit() this must come before CUPTI's own clean-up. After _exit() there is none. */
static void flush(void) {
  static atomic_bool is_flushed;
  if (getpid() == owner && !atomic_exchange(&is_flushed, true))
    cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

static CUptiResult subscribe(void) {
  CUpti_SubscriberHandle subscriber;
  CUptiResult result =
      cupti.cuptiSubscribe(&subscriber, on_driver_call, routes_are_in_place() ? NULL : &cupti);
  for (size_t i = 0; !result && i < ARRAY_LENGTH(correlated); i++)
    result = cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, correlated[i]);
  if (result || (result = cupti.cuptiActivityRegisterCallbacks(give_buffer, take_buffer)) ||
      (result = cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)) ||
      (result = cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY)))
    return result;
  cupti.cuptiActivityFlushPeriod(FLUSH_PERIOD_MS);
  owner = getpid();
  atexit(flush);
  static struct agent_callback on_end = {.run = flush};
  agent_on_end(&on_end);
  return CUPTI_SUCCESS;
}

void cupti_start(void) {
  static atomic_bool is_tried;
  if (is_tried || atomic_exchange(&is_tried, true))
    return;
  int saved_errno = errno;
  CUptiResult result = CUPTI_SUCCESS;
  char what[96];
  struct text text = TEXT_OVER(what);
  if (!bind_cupti())
    agent_unwatched(TIMES " (CUPTI is missing)", "add libcupti.so.12 or 13 to LD_LIBRARY_PATH");
  else
    result = subscribe();
  text_addf(&text, TIMES " (CUPTI failed with error %d)", (int)result);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
    agent_unwatched(TIMES " (another tool holds CUPTI)", "run without the profiler or debugger");
  else if (result)
    agent_unwatched(what, "use the CUPTI that goes with the driver");
  errno = saved_errno;
}

/* The driver calls this in the library that CUDA_INJECTION64_PATH names. */
AGENT_EXPORT int InitializeInjection(void) {
  bool is_preloaded = routes_are_in_place();
  if (!is_preloaded)
    agent_blind("any values, as CUDA_INJECTION64_PATH shows only launches and their times",
                "use LD_PRELOAD to have them checked");
  if (!is_preloaded || options_get()->cupti)
    cupti_start();
  return 1;
}
