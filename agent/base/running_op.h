/* What each thread is in the middle of, for hooks that see below the level of ops. */
#ifndef AGENT_BASE_RUNNING_OP_H
#define AGENT_BASE_RUNNING_OP_H

#include "agent/api/device.h"

extern AGENT_THREAD_LOCAL struct agent_running_op running_op;
/* The op of another host that called this one's, as TensorFlow may call NumPy or PyTorch. */
extern AGENT_THREAD_LOCAL struct agent_running_op interrupted_op;
extern AGENT_THREAD_LOCAL bool is_inside_region;
extern struct agent_observer *_Atomic op_observers;

ALWAYS_INLINE void running_op_begin(const struct agent_op *op) {
  if (running_op.id && running_op.host != op->host)
    interrupted_op = running_op;
  bool is_on_gpu = op->input_count && op->inputs->device == DEVICE_CUDA;
  running_op = (struct agent_running_op){op->id,
                                         op->step,
                                         op->type.name,
                                         op->site,
                                         op->host,
                                         .is_on_gpu = is_on_gpu,
                                         .device_index = is_on_gpu ? op->inputs->device_index : 0};
  for (const struct agent_observer *observer = op_observers; observer; observer = observer->next)
    observer->op_begins(op);
}

ALWAYS_INLINE void running_op_end(const struct agent_op *op) {
  running_op.id = 0;
  if (interrupted_op.id) {
    if (interrupted_op.host != op->host)
      running_op = interrupted_op;
    interrupted_op.id = 0;
  }
  for (const struct agent_observer *observer = op_observers; observer; observer = observer->next)
    observer->op_ends(op);
}

#endif
