/* A stand-in for the CUDA driver, with two devices. It is as late as a GPU may be: queued work runs
 * only when a call must wait for it, when much is queued, or when the host has gone quiet. Device
 * memory faults if the host touches it.
 *
 * It never reads PTX but for names and sizes. It has no timing, no concurrent blocks, no weak
 * memory order, and the legacy stream does not wait for other streams.
 *
 *   CUDA_DOUBLE_COUNTS=FILE    at exit, write how often the host launched and waited
 *   CUDA_DOUBLE_QUIET_MS=N     how long the host must be quiet; 2 by default
 *   CUDA_DOUBLE_ASSERT_IN=K    kernel K fails an assertion, which ends its context
 *   CUDA_DOUBLE_ERROR=N        with this error, in place of an assertion's
 *   CUDA_DOUBLE_CUPTI_TAKEN=1  act as if another tool had subscribed to CUPTI */
#ifndef TESTS_CUDA_DOUBLE_DOUBLE_H
#define TESTS_CUDA_DOUBLE_DOUBLE_H

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))
#define DEVICE_COUNT 2

struct CUctx_st {
  int device, references;
  CUstream legacy_stream;
  CUresult failure;
};

/* A piece of queued work. `data` has `bytes`, and is freed with it. */
struct task {
  struct task *next;
  void (*run)(struct task *task);
  CUstream awaited; /* it may not run before `awaited_count` tasks of this stream have */
  uint64_t awaited_count;
  const char *kernel_name;
  bool is_copy;
  uint32_t correlation;
  size_t bytes;
  _Alignas(16) char data[];
};

struct CUstream_st {
  CUstream next;
  CUcontext context;
  uint32_t number;
  struct task *first, *last;
  uint64_t queued_count, done_count;
  CUgraph capture;
};

/* The one lock, which every entry point holds. */
void double_lock(void);
CUresult double_unlock(CUresult result);
/* Drops it after the return value has been computed. */
#define LOCKED(result) (double_lock(), double_unlock(result))

CUcontext context_current(void);

/* Turns the special handles into streams of the current context. NULL if there is none. */
CUstream stream_meant(CUstream handle);
struct task *task_new(void (*run)(struct task *), size_t bytes);
/* Takes the task over. The stream must be of the current context. */
CUresult stream_add(CUstream handle, struct task *task);
/* Waits for the stream, or with NULL for all. */
CUresult stream_wait(CUstream stream);
/* Spoils a capture that is under way, as an allocation does unless the thread has opted out. */
CUresult capture_forbid(void);
void streams_start(void);

void memory_set_open(bool is_open);

/* For the stand-in for CUPTI. */
struct double_observer {
  void (*on_call)(const char *name, const void *parameters, uint32_t correlation, bool has_ended);
  void (*on_task)(const struct task *task, CUstream stream, uint64_t start_ns, uint64_t end_ns);
};
EXPORT void cuda_double_observe(const struct double_observer *observer);
/* Around a call that CUPTI would report. The second returns `result`. */
void call_begin(const char *name, const void *parameters);
CUresult call_end(const char *name, const void *parameters, CUresult result);

#endif
