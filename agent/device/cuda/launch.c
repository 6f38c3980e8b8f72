/* The CUDA back end: reserves result slots, and launches scans on a stream or into a graph. */
#include "agent/base/locks.h"
#include "agent/device/cuda/items.h"
#include "agent/device/cuda/results.h"

_Static_assert(BATCH_MAX_OPERANDS == SCAN_MAX_OPERANDS && GRAPH_MAX_SLOTS <= SCAN_SLOTS &&
                   SCAN_MAX_AXES == MAX_RANK + 1 && sizeof(struct scan_many) <= 4096,
               "the kernel can take any batch");

#define UNKNOWN_CAPTURE UINT64_MAX

/* ---- Opening ---- */

static void ask_for_capture(struct scan_context *scanner, void *argument) {
  struct scan_batch *batch = argument;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUresult result =
      driver.cuStreamGetCaptureInfo_v2
          ? driver.cuStreamGetCaptureInfo_v2(batch->stream, &status, &id, NULL, NULL, NULL)
          : driver.cuStreamIsCapturing(batch->stream, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    batch->capture = UNKNOWN_CAPTURE;
  else if (scan_context_check(scanner, result, "cuStreamGetCaptureInfo") &&
           status != CU_STREAM_CAPTURE_STATUS_NONE)
    batch->capture =
        status == CU_STREAM_CAPTURE_STATUS_ACTIVE && id && live_captures ? id : UNKNOWN_CAPTURE;
}

static bool open_batch(struct scan_batch *batch, const struct agent_view *view) {
  struct scan_context *scanner = batch->scanner = scan_context_for(view->device_index);
  bool may_be_capturing = !driver_is_hooked || live_captures;
  batch->stream = view->stream;
  batch->may_be_held = !may_be_capturing && view->stream != CU_STREAM_PER_THREAD;
  if (scanner && !scanner->is_broken && may_be_capturing &&
      !scan_context_run(scanner, ask_for_capture, batch) &&
      (scanner = batch->scanner = scan_context_for(view->device_index)))
    scan_context_run(scanner, ask_for_capture, batch);
  if (batch->capture == UNKNOWN_CAPTURE)
    agent_blind("ops inside CUDA graphs (their capture was not seen)",
                "start the program with LD_PRELOAD, and use a driver for CUDA 11.3 or later");
  batch->has_failed = scanner && scanner->has_failed;
  return scanner && !scanner->is_broken && batch->capture != UNKNOWN_CAPTURE;
}

static bool reserve_slots(struct scan_context *scanner, uint32_t count, uint64_t *first) {
  *first = scanner->reserved;
  do
    if (*first + count > scanner->returned + SCAN_SLOTS)
      return false;
  while (!atomic_compare_exchange_weak(&scanner->reserved, first, *first + count));
  return true;
}

static bool reserve(struct scan_batch *batch) {
  return reserve_slots(batch->scanner, batch->slot_count, &batch->first_slot);
}

/* ---- Launching ---- */

struct launches {
  const struct scan_batch *first;
  const uint32_t *graph_switch; /* if they are being captured */
};

static void launch_job(struct scan_context *scanner, struct scan_many *job, uint32_t count,
                       void *stream) {
  SCANNER_CALL(
      scanner, cuLaunchKernel, count <= SCAN_FEW_ITEMS ? scanner->scan_few : scanner->scan_many,
      job->items[count - 1].end_block, 1, 1, SCAN_THREADS, 1, 1, 0, stream, (void *[]){job}, NULL);
}

static void launch_jobs(struct scan_context *scanner, void *argument) {
  const struct launches *launches = argument;
  struct scan_many job;
  struct scan_layout captured;
  uint32_t count = 0;
  job.memory = scanner->on_device;
  job.memory.graph_switch = launches->graph_switch;
  for (const struct scan_batch *batch = launches->first; batch; batch = batch->next) {
    uint64_t slot = batch->first_slot;
    for (const struct scan_order *order = batch->orders; order < batch->orders + batch->order_count;
         order++) {
      if (launches->graph_switch)
        items_lay_out(&captured, order->subject);
      struct scan_item item = items_make(
          scanner, order,
          launches->graph_switch ? &captured : &items_write_slots(scanner, slot, order)->layout);
      item.slot = slot % SCAN_SLOTS;
      item.end_block += count ? job.items[count - 1].end_block : 0;
      job.items[count++] = item;
      slot += 1 + order->operand_count;
      if (count == SCAN_MANY_ITEMS) {
        launch_job(scanner, &job, count, batch->stream);
        count = 0;
      }
    }
  }
  if (count)
    launch_job(scanner, &job, count, launches->first->stream);
}

static void write_slots(const struct scan_batch *batch, enum scan_outcome outcome) {
  uint64_t slot = batch->first_slot;
  for (uint32_t i = 0; i < batch->order_count; slot += 1 + batch->orders[i++].operand_count)
    items_write_slots(batch->scanner, slot, &batch->orders[i])->result = (uint64_t)outcome << 32;
}

static void cancel(const struct scan_batch *first) {
  for (const struct scan_batch *batch = first; batch; batch = batch->next)
    write_slots(batch, SCAN_NOT_LAUNCHED);
}

static void give_up(const struct scan_batch *first) {
  if (first && !first->scanner->is_broken)
    agent_unwatched("a few ops at which the program changed its CUDA context",
                    "a bad value in one is found at the next op");
  cancel(first);
}

static void launch(struct scan_batch *first) {
  if (!scan_context_run(first->scanner, launch_jobs, &(struct launches){first, NULL}))
    give_up(first);
}

/* ---- Graphs ---- */

/* In turn, since a graph that has just been dropped may still be running. */
static bool take_switch(struct scan_context *scanner, struct scan_graph *graph) {
  static _Atomic uint32_t next;
  for (int tried = 0; tried < SCAN_SWITCHES && !graph->scanner; tried++)
    if (!atomic_exchange(&scanner->switch_is_taken[graph->switch_number = next++ % SCAN_SWITCHES],
                         true))
      graph->scanner = scanner;
  return graph->scanner == scanner;
}

static void drop(const struct scan_graph *graph) {
  graph->scanner->switch_is_taken[graph->switch_number] = false;
}

static bool capture(struct scan_batch *batch, struct scan_graph *graph) {
  struct scan_context *scanner = batch->scanner;
  batch->first_slot = graph->slot_count;
  if (graph->slot_count + batch->slot_count > GRAPH_MAX_SLOTS || !take_switch(scanner, graph) ||
      !scan_context_run(scanner, launch_jobs,
                        &(struct launches){batch, scanner->switches + graph->switch_number}))
    return false;
  graph->slot_count += batch->slot_count;
  return true;
}

struct setting {
  uint32_t number, value;
  void *stream;
};

static void set_switch(struct scan_context *scanner, void *argument) {
  const struct setting *setting = argument;
  SCANNER_CALL(scanner, cuMemsetD32Async, (CUdeviceptr)(scanner->switches + setting->number),
               setting->value, 1, setting->stream);
}

static bool arm(const struct scan_graph *graph, struct scan_batch *first, void *stream) {
  uint64_t base;
  if (!reserve_slots(graph->scanner, graph->slot_count, &base))
    return false;
  for (struct scan_batch *batch = first; batch; batch = batch->next) {
    batch->first_slot += base;
    write_slots(batch, SCAN_PENDING);
  }
  if (!scan_context_run(graph->scanner, set_switch,
                        &(struct setting){graph->switch_number, 1 + base % SCAN_SLOTS, stream}))
    give_up(first);
  return true;
}

static void disarm(const struct scan_graph *graph, void *stream) {
  scan_context_run(graph->scanner, set_switch, &(struct setting){graph->switch_number, 0, stream});
}

/* ---- Fetching ---- */

struct copy {
  const void *from;
  void *to, *stream;
  size_t bytes;
  bool is_done;
};

/* Waiting would otherwise spoil a capture that another thread has under way. */
static void copy_to_host(struct scan_context *scanner, void *argument) {
  struct copy *copy = argument;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  (void)scanner;
  driver.cuThreadExchangeStreamCaptureMode(&mode);
  copy->is_done = DRIVER_CALL(cuMemcpyDtoHAsync_v2, copy->to, (CUdeviceptr)copy->from, copy->bytes,
                              copy->stream) &&
                  DRIVER_CALL(cuStreamSynchronize, copy->stream);
  driver.cuThreadExchangeStreamCaptureMode(&mode);
}

static bool fetch(const struct agent_view *view, const void *from, void *to, size_t bytes) {
  struct scan_batch batch = {0};
  struct copy copy = {from, to, view->stream, bytes, false};
  if (open_batch(&batch, view) && !batch.capture)
    scan_context_run(batch.scanner, copy_to_host, &copy);
  return copy.is_done;
}

const struct backend cuda_backend = {.open = open_batch,
                                     .reserve = reserve,
                                     .launch = launch,
                                     .poll = results_poll,
                                     .read = results_read,
                                     .release = results_release,
                                     .capture = capture,
                                     .arm = arm,
                                     .disarm = disarm,
                                     .cancel = cancel,
                                     .drop = drop,
                                     .fetch = fetch};
