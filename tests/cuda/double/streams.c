/* Streams, events and graphs. */
#include "tests/cuda/double/double.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_QUEUED 1024

struct CUevent_st {
  CUstream stream;
  uint64_t count;
};

struct CUgraph_st {
  struct task *first, *last;
  uint64_t id;
  bool is_spoilt;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUstream streams;
static uint64_t queued, last_call_ns;
static struct { uint64_t launches, waits, quiet_spells; } counts;
static pid_t owner;

static const struct double_observer *observer;
static _Thread_local uint32_t correlation;
static _Thread_local CUstreamCaptureMode capture_mode;

static uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void double_lock(void) {
  pthread_mutex_lock(&lock);
}

CUresult double_unlock(CUresult result) {
  last_call_ns = now_ns();
  pthread_mutex_unlock(&lock);
  return result;
}

void cuda_double_observe(const struct double_observer *new_observer) {
  observer = new_observer;
}

void call_begin(const char *name, const void *parameters) {
  static _Atomic uint32_t calls;
  correlation = ++calls;
  if (observer)
    observer->on_call(name, parameters, correlation, false);
}

CUresult call_end(const char *name, const void *parameters, CUresult result) {
  if (observer && result == CUDA_SUCCESS)
    observer->on_call(name, parameters, correlation, true);
  return result;
}

/* ---- Running ---- */

static void run_first(CUstream stream);

static void run_until(CUstream stream, uint64_t count) {
  while (stream->done_count < count)
    run_first(stream);
}

static void run_first(CUstream stream) {
  struct task *task = stream->first;
  if (task->awaited)
    run_until(task->awaited, task->awaited_count);
  uint64_t start_ns = now_ns();
  const char *doomed = getenv("CUDA_DOUBLE_ASSERT_IN"), *error = getenv("CUDA_DOUBLE_ERROR");
  if (doomed && task->kernel_name && !strcmp(doomed, task->kernel_name))
    stream->context->failure = error ? strtol(error, NULL, 10) : CUDA_ERROR_ASSERT;
  if (task->run && !stream->context->failure)
    task->run(task);
  if (observer)
    observer->on_task(task, stream, start_ns, now_ns());
  stream->first = task->next;
  stream->done_count++;
  queued--;
  free(task);
}

static void drain(CUstream only) {
  memory_set_open(true);
  for (CUstream stream = streams; stream; stream = stream->next)
    if (!only || stream == only)
      run_until(stream, stream->queued_count);
  memory_set_open(false);
}

static void *run_when_quiet(void *unused) {
  const char *setting = getenv("CUDA_DOUBLE_QUIET_MS");
  uint64_t quiet_ns = (setting ? strtoull(setting, NULL, 10) : 2) * 1000000;
  for (;; usleep(500)) {
    double_lock();
    if (queued && now_ns() - last_call_ns >= quiet_ns) {
      counts.quiet_spells++;
      drain(NULL);
    }
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

__attribute__((destructor)) static void write_counts(void) {
  const char *path = getenv("CUDA_DOUBLE_COUNTS");
  FILE *file = path && owner == getpid() ? fopen(path, "w") : NULL;
  if (!file)
    return;
  fprintf(file, "{\"launches\": %" PRIu64 ", \"waits\": %" PRIu64 "}\n", counts.launches,
          counts.waits + counts.quiet_spells);
  fclose(file);
}

void streams_start(void) {
  pthread_t thread;
  owner = getpid();
  pthread_create(&thread, NULL, run_when_quiet, NULL);
}

/* ---- Streams ---- */

static CUresult create_stream(CUstream *created) {
  if (!context_current())
    return CUDA_ERROR_INVALID_CONTEXT;
  CUstream stream = calloc(1, sizeof *stream);
  *stream =
      (struct CUstream_st){streams, context_current(), .number = streams ? streams->number + 1 : 1};
  *created = streams = stream;
  return CUDA_SUCCESS;
}

CUstream stream_meant(CUstream handle) {
  static _Thread_local CUstream own[DEVICE_COUNT];
  CUcontext context = context_current();
  if (handle && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD)
    return handle;
  if (!context)
    return NULL;
  CUstream *stream =
      handle == CU_STREAM_PER_THREAD ? &own[context->device] : &context->legacy_stream;
  if (!*stream)
    create_stream(stream);
  return *stream;
}

struct task *task_new(void (*run)(struct task *), size_t bytes) {
  struct task *task = calloc(1, sizeof *task + bytes);
  task->run = run;
  task->bytes = bytes;
  return task;
}

static void append(struct task **first, struct task **last, struct task *task) {
  task->next = NULL;
  *(*first ? &(*last)->next : first) = task;
  *last = task;
}

CUresult stream_add(CUstream handle, struct task *task) {
  CUstream stream = stream_meant(handle);
  CUresult refusal = stream && stream->context == context_current() ? stream->context->failure
                                                                    : CUDA_ERROR_INVALID_CONTEXT;
  if (refusal) {
    free(task);
    return refusal;
  }
  if (stream->capture) {
    append(&stream->capture->first, &stream->capture->last, task);
    return CUDA_SUCCESS;
  }
  task->correlation = correlation;
  append(&stream->first, &stream->last, task);
  stream->queued_count++;
  counts.launches += task->kernel_name != NULL;
  if (++queued == MAX_QUEUED)
    drain(NULL);
  return CUDA_SUCCESS;
}

CUresult stream_wait(CUstream stream) {
  if (stream && stream->capture) {
    stream->capture->is_spoilt = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  counts.waits += stream ? stream->first != NULL : queued != 0;
  drain(stream);
  return stream ? stream->context->failure : CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  (void)flags;
  return LOCKED(create_stream(stream));
}

CUresult cuStreamDestroy(CUstream stream) {
  return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamSynchronize(CUstream stream) {
  return LOCKED(capture_forbid() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                 : stream_wait(stream_meant(stream)));
}

CUresult cuCtxSynchronize(void) {
  return LOCKED(capture_forbid() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : stream_wait(NULL));
}

struct host_call {
  CUhostFn function;
  void *argument;
};

static void run_host_call(struct task *task) {
  const struct host_call *call = (void *)task->data;
  call->function(call->argument);
}

/* Here alone, such a function may touch device memory. The stand-in for cuBLAS relies on that. */
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
  struct task *task = task_new(run_host_call, sizeof(struct host_call));
  *(struct host_call *)task->data = (struct host_call){function, argument};
  return LOCKED(stream_add(stream, task));
}

/* ---- Events ---- */

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  (void)flags;
  *event = calloc(1, sizeof **event);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  double_lock();
  event->stream = stream_meant(stream);
  event->count = event->stream->queued_count;
  return double_unlock(CUDA_SUCCESS);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  struct task *task = task_new(NULL, 0);
  (void)flags;
  double_lock();
  task->awaited = event->stream;
  task->awaited_count = event->count;
  return double_unlock(stream_add(stream, task));
}

/* ---- Graphs, of one stream each ---- */

CUresult capture_forbid(void) {
  CUresult result = CUDA_SUCCESS;
  for (CUstream stream = streams; stream; stream = stream->next)
    if (stream->capture && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
      stream->capture->is_spoilt = true;
      result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
  return result;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CUstreamCaptureMode old = capture_mode;
  capture_mode = *mode;
  *mode = old;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  static uint64_t last_id;
  (void)mode;
  double_lock();
  stream->capture = calloc(1, sizeof *stream->capture);
  stream->capture->id = ++last_id;
  return double_unlock(CUDA_SUCCESS);
}

EXPORT CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus *status,
                                          cuuint64_t *id, CUgraph *graph) {
  double_lock();
  CUstream stream = stream_meant(handle);
  CUgraph capture = stream ? stream->capture : NULL;
  *status = !capture             ? CU_STREAM_CAPTURE_STATUS_NONE
            : capture->is_spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                 : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (capture && id)
    *id = capture->id;
  if (capture && graph)
    *graph = capture;
  return double_unlock(stream ? stream->context->failure : CUDA_ERROR_INVALID_CONTEXT);
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  return cuStreamGetCaptureInfo_v2(handle, status, NULL, NULL);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  double_lock();
  *graph = stream->capture;
  stream->capture = NULL;
  return double_unlock((*graph)->is_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS);
}

CUresult cuGraphInstantiate(CUgraphExec *ready, CUgraph graph, unsigned long long flags) {
  (void)flags;
  return cuGraphClone((CUgraph *)ready, graph);
}

/* Graphs share their tasks, which are never freed. Their own addresses are used again. */
CUresult cuGraphClone(CUgraph *clone, CUgraph graph) {
  *clone = memcpy(malloc(sizeof *graph), graph, sizeof *graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  free(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
  return cuGraphDestroy((CUgraph)ready);
}

static CUresult replay(CUgraphExec graph, CUstream stream) {
  CUresult result = CUDA_SUCCESS;
  for (const struct task *task = ((CUgraph)graph)->first; task && !result; task = task->next)
    result =
        stream_add(stream, memcpy(task_new(NULL, task->bytes), task, sizeof *task + task->bytes));
  return result;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  const void *parameters[] = {graph, stream};
  call_begin("cuGraphLaunch", parameters);
  return call_end("cuGraphLaunch", parameters, LOCKED(replay(graph, stream)));
}

EXPORT CUresult cuGraphLaunch_ptsz(CUgraphExec graph, CUstream stream) {
  return cuGraphLaunch(graph, stream ? stream : CU_STREAM_PER_THREAD);
}
