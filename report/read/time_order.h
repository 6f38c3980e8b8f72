/* Gives the events of all of a process's threads in the order of time, in little memory. */
#ifndef REPORT_READ_TIME_ORDER_H
#define REPORT_READ_TIME_ORDER_H

#include "report/read/op_index.h"

enum timed_event_kind { TIMED_OP, TIMED_SCOPE_BEGIN, TIMED_SCOPE_END, TIMED_ALLOCATE, TIMED_FREE };

/* An event without its tensors. */
struct timed_event {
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
void visit_in_time_order(const struct op_index *index,
                         void (*visit)(const struct timed_event *, void *), void *context,
                         struct event_visitor also);

#endif
