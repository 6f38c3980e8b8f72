/* The table of excuses: when a non-finite value at a sink has done no harm. */
#ifndef AGENT_BLAME_EXCUSES_H
#define AGENT_BLAME_EXCUSES_H

#include "agent/blame/types.h"

struct arrival {
  const struct agent_op *op;
  const struct agent_view *view; /* an output of the op, or the input of a reader */
  const struct trail *trail;
  enum sink sink;
  bool is_output;
  bool is_stored, is_differentiated; /* see struct harm */
  agent_name name;                   /* of the sink, if the view does not give it */
};

/* Notes the row that fired on the origin's cause. */
bool arrival_is_excused(const struct arrival *arrival);

#endif
