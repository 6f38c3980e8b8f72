/* What the program does with a bad value other than train on it: it reads it, tests it, decides by
 * it, clamps it, or gives up because of it. */
#ifndef AGENT_BLAME_USES_H
#define AGENT_BLAME_USES_H

#include "agent/blame/types.h"

/* The program reads the view. */
void uses_note_read(const struct agent_op *reader, const struct agent_view *view,
                    const struct trail *trail);
/* For an op with any of the traits in AGENT_OP_USES_VALUES. */
void uses_note_op(const struct agent_op *op);
/* The op has failed, or is about to. Returns whether that is the value's doing. */
bool uses_note_failure(const struct agent_op *op, const struct agent_view *view,
                       const struct trail *trail);
/* The program gives up. `how` is 0 if that cannot be because of a value. */
void uses_note_giving_up(agent_name how, uint64_t time_ns);

/* For AGENT_SINK_SHOWN. */
void uses_note_shown(const struct agent_op *reader, const struct agent_view *view,
                     const struct trail *trail);

#endif
