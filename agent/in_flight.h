/* What each thread is in the middle of, for hooks that see below the level of ops. */
#ifndef AGENT_IN_FLIGHT_H
#define AGENT_IN_FLIGHT_H

#include "agent/events.h"

#include <stdatomic.h>

extern AGENT_THREAD_LOCAL struct agent_running_op in_flight_op;
extern void (*_Atomic in_flight_on_begin)(const struct agent_op *op);
extern void (*_Atomic in_flight_on_end)(const struct agent_op *op);
extern void (*_Atomic in_flight_on_step)(uint64_t step);

ALWAYS_INLINE void in_flight_begin(const struct agent_op *op) {
  in_flight_op.id = op->id;
  in_flight_op.step = op->step;
  in_flight_op.name = op->type.name;
  in_flight_op.site = op->site;
  in_flight_op.host = op->host;
  in_flight_op.refused_bytes = 0;
  void (*callback)(const struct agent_op *) = in_flight_on_begin;
  if (callback)
    callback(op);
}

ALWAYS_INLINE void in_flight_end(const struct agent_op *op) {
  in_flight_op.id = 0;
  void (*callback)(const struct agent_op *) = in_flight_on_end;
  if (callback)
    callback(op);
}

#endif
