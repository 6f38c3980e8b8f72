/* Gives the events of all of a process's threads in the order of time, in little memory. */
#ifndef REPORT_READ_WALK_H
#define REPORT_READ_WALK_H

#include "report/read/op_index.h"

enum happening_kind {
  HAPPENS_OP,
  HAPPENS_SCOPE_BEGIN,
  HAPPENS_SCOPE_END,
  HAPPENS_ALLOCATE,
  HAPPENS_FREE
};

/* An event without its tensors. */
struct happening {
  /* When an op ended. Memory has no time of its own, and takes that of its thread's next event. */
  uint64_t time_ns, start_ns;
  uint64_t id, step;
  uint64_t bytes, producer; /* of memory; of an op, its first input's */
  uint32_t thread, name, forward_name, site, scope;
  uint32_t device; /* of memory, as the trace writes it */
  uint8_t kind, phase, classes;
  bool writes;         /* it has an output that is no view */
  bool reads_an_array; /* of floats, and of more than one */
};

/* `also`, whose callbacks may be NULL, sees every event whole, in no particular order. */
void walk_events(const struct op_index *index, void (*visit)(const struct happening *, void *),
                 void *context, struct event_visitor also);

#endif
