/* A stand-in for CUPTI. It builds the newest records that CUPTI's headers declare, which are not
 * the ones that the hook is written against. */
#include "tests/cuda/double/double.h"

#pragma GCC visibility push(default)
#include <cupti.h>
#pragma GCC visibility pop

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#if CUDA_VERSION >= 13000
typedef CUpti_ActivityKernel10 kernel_record;
typedef CUpti_ActivityMemcpy6 copy_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
typedef CUpti_ActivityMemcpy5 copy_record;
#endif

static CUpti_CallbackFunc subscriber;
static void *subscriber_data;
static bool is_enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc return_buffer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer;
static size_t capacity, used;

static void on_call(const char *name, const void *parameters, uint32_t correlation,
                    bool has_ended) {
#define CALL(name)                                                                                 \
  { #name, CUPTI_DRIVER_TRACE_CBID_##name }
  static const struct {
    const char *name;
    CUpti_CallbackId id;
  } calls[] = {CALL(cuLaunchKernel), CALL(cuLaunchKernelEx),     CALL(cuLaunchCooperativeKernel),
               CALL(cuGraphLaunch),  CALL(cuMemcpyHtoDAsync_v2), CALL(cuMemcpyDtoHAsync_v2)};
  CUpti_CallbackData data = {.callbackSite = has_ended ? CUPTI_API_EXIT : CUPTI_API_ENTER,
                             .functionName = name,
                             .functionParams = parameters,
                             .functionReturnValue = &(CUresult){CUDA_SUCCESS},
                             .correlationId = correlation};
  for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
    if (!strcmp(calls[i].name, name) && is_enabled[calls[i].id])
      subscriber(subscriber_data, CUPTI_CB_DOMAIN_DRIVER_API, calls[i].id, &data);
}

static void hand_back(void) {
  if (buffer)
    return_buffer(NULL, 0, buffer, capacity, used);
  buffer = NULL;
  capacity = used = 0;
}

static void add_record(const void *record, size_t size) {
  pthread_mutex_lock(&lock);
  if (used + size > capacity) {
    hand_back();
    request_buffer(&buffer, &capacity, &(size_t){0});
  }
  memcpy(buffer + used, record, size);
  used += size;
  pthread_mutex_unlock(&lock);
}

static void on_task(const struct task *task, CUstream stream, uint64_t start_ns, uint64_t end_ns) {
#define COMMON_FIELDS                                                                              \
  .start = start_ns, .end = end_ns, .deviceId = stream->context->device,                           \
  .streamId = stream->number, .correlationId = task->correlation
  if (request_buffer && task->kernel_name)
    add_record(&(kernel_record){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                .name = task->kernel_name,
                                COMMON_FIELDS},
               sizeof(kernel_record));
  else if (request_buffer && task->is_copy)
    add_record(&(copy_record){.kind = CUPTI_ACTIVITY_KIND_MEMCPY, COMMON_FIELDS},
               sizeof(copy_record));
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                           void *data) {
  static const struct double_observer observer = {on_call, on_task};
  if (subscriber || getenv("CUDA_DOUBLE_CUPTI_TAKEN"))
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *handle = NULL;
  subscriber = callback;
  subscriber_data = data;
  cuda_double_observe(&observer);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  (void)handle;
  is_enabled[id] = enable && domain == CUPTI_CB_DOMAIN_DRIVER_API;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  request_buffer = request;
  return_buffer = complete;
  return CUPTI_SUCCESS;
}

/* The plain kind for kernels would serialise a real GPU. */
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  return kind == CUPTI_ACTIVITY_KIND_KERNEL ? CUPTI_ERROR_INVALID_KIND : CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushPeriod(uint32_t milliseconds) {
  (void)milliseconds;
  return CUPTI_SUCCESS;
}

/* A forced flush ends with a kernel that has not finished, as it may on a GPU. */
CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  if (flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
    add_record(
        &(kernel_record){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = "unfinished"},
        sizeof(kernel_record));
  pthread_mutex_lock(&lock);
  hand_back();
  pthread_mutex_unlock(&lock);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t size, CUpti_Activity **record) {
  uint8_t *next = records;
  if (*record)
    next = (uint8_t *)*record + ((*record)->kind == CUPTI_ACTIVITY_KIND_MEMCPY
                                     ? sizeof(copy_record)
                                     : sizeof(kernel_record));
  *record = (CUpti_Activity *)next;
  return next < records + size ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) {
  (void)context, (void)stream;
  *dropped = 0;
  return CUPTI_SUCCESS;
}
