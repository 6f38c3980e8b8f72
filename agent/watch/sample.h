/* One tensor of an op, as filters see it. Its values are read only if they are asked for. */
#ifndef AGENT_WATCH_SAMPLE_H
#define AGENT_WATCH_SAMPLE_H

#include "agent/api/events.h"
#include "common/filter/filter.h"
#include "common/protocols/debug_link.h"

struct sample {
  const struct agent_view *view;
  struct tensor_key key;
  agent_name label;
  agent_site site;
  bool was_read;
  struct dense dense; /* its data is NULL until sample_read */
  void *copy;
  struct statistics statistics;
  struct filter_subject subject;
  char name[512];
};

/* Whether there are values to be had at all. */
bool sample_is_possible(const struct agent_view *view);
/* Call these between guest_enter and guest_leave, with no lock later than LOCK_DEBUGGER. */
void sample_start(struct sample *sample, const struct agent_op *op, const struct agent_view *view,
                  bool is_input);
void sample_end(struct sample *sample);

/* On a GPU this waits for the op. Returns false, with a warning, if the values cannot be had. */
bool sample_read(struct sample *sample);
bool sample_measure(struct sample *sample);
bool sample_passes(struct sample *sample, const struct filter *filter);

#endif
