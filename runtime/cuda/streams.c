#include "runtime/cuda/streams.h"

#include <stdio.h>

#define STREAMS_PER_DEVICE 32 /* a bit for each, in stream_usage */

static stream streams[MAX_DEVICES_PER_TYPE][STREAMS_PER_DEVICE];
static atomic_bool is_made[MAX_DEVICES_PER_TYPE][STREAMS_PER_DEVICE];

static _Thread_local stream *op_stream;
static _Thread_local const tfc_site *op_site;

static unsigned own_number(void) {
  static atomic_uint threads;
  static _Thread_local unsigned ticket;
  if (!ticket)
    ticket = ++threads;
  return (ticket - 1) % STREAMS_PER_DEVICE;
}

static tfc_status make_stream(stream *own) {
  TRY(DRIVER_CALL(cuStreamCreate, &own->handle, CU_STREAM_NON_BLOCKING));
  TRY(DRIVER_CALL(cuEventCreate, &own->marker, CU_EVENT_DISABLE_TIMING));
  TRY(DRIVER_CALL(cuMemHostAlloc, (void **)&own->fault, sizeof *own->fault,
                  CU_MEMHOSTALLOC_DEVICEMAP));
  own->fault->is_set = 0;
  TRY(DRIVER_CALL(cuMemAlloc_v2, &own->fault_claim, sizeof(int32_t)));
  return DRIVER_CALL(cuMemsetD8Async, own->fault_claim, 0, sizeof(int32_t), own->handle);
}

static tfc_status enter_stream(int device) {
  unsigned number = own_number();
  TRY(driver_enter(device));
  op_stream = &streams[device][number];
  if (is_made[device][number])
    return TFC_OK;
  pthread_mutex_lock(&op_stream->lock);
  op_stream->device = device;
  tfc_status status = is_made[device][number] ? TFC_OK : make_stream(op_stream);
  is_made[device][number] = status == TFC_OK;
  pthread_mutex_unlock(&op_stream->lock);
  return status;
}

static tfc_status report_fault(stream *own) {
  if (!__atomic_load_n(&own->fault->is_set, __ATOMIC_ACQUIRE))
    return TFC_OK;
  index_fault fault = *own->fault;
  own->fault->is_set = 0;
  TRY(DRIVER_CALL(cuMemsetD8Async, own->fault_claim, 0, sizeof(int32_t), own->handle));
  char prefix[256];
  snprintf(prefix, sizeof prefix, "in the earlier %s at %s:%d, ", op_table[fault.op].name,
           fault.file ? fault.file : "?", fault.line);
  return backend_fail_index(prefix, fault.index, fault.position, fault.limit,
                            fault.op == OP_embedding ? "rows of the table" : "classes");
}

static tfc_status begin(int device, const tfc_site *site, void **handle) {
  TRY(enter_stream(device));
  op_site = site;
  *handle = op_stream->handle;
  return report_fault(op_stream);
}

static tfc_status wait_for(uint32_t others) {
  for (; others; others &= others - 1) {
    stream *other = &streams[op_stream->device][__builtin_ctz(others)];
    TRY(DRIVER_CALL(cuEventRecord, other->marker, other->handle));
    TRY(DRIVER_CALL(cuStreamWaitEvent, op_stream->handle, other->marker, 0));
  }
  return TFC_OK;
}

static tfc_status claim(storage *block, bool writes) {
  uint32_t own = 1U << own_number(), users = block->usage.users;
  if (writes) {
    TRY(wait_for(users & ~own));
    block->usage.users = block->usage.writer = own;
  } else if (!(users & own)) {
    TRY(wait_for(block->usage.writer));
    block->usage.users |= own;
  }
  return TFC_OK;
}

static bool is_at_hand(const storage *block) {
  return !(block->usage.users & ~(1U << own_number()));
}

static tfc_status synchronize(int device) {
  TRY(enter_stream(device));
  TRY(DRIVER_CALL(cuStreamSynchronize, op_stream->handle));
  return report_fault(op_stream);
}

const stream_methods cuda_streams = {begin, claim, is_at_hand, synchronize};

stream *stream_of_op(void) {
  return op_stream;
}

const tfc_site *site_of_op(void) {
  return op_site;
}

tfc_status stream_borrow(uint64_t floats, storage **block) {
  TRY(storage_borrow((tfc_device){TFC_DEVICE_CUDA, op_stream->device}, floats * sizeof(float),
                     block));
  tfc_status status = claim(*block, true);
  if (status != TFC_OK)
    storage_give_back(*block);
  return status;
}
