/* Makes origins, and frees them. */
#ifndef AGENT_BLAME_ORIGIN_H
#define AGENT_BLAME_ORIGIN_H

#include "agent/blame/types.h"

/* Both return one reference, or NULL if memory has run out. The first gathers evidence; the second
 * is for memory that is not scanned. */
struct origin *origin_of_sighting(const struct agent_op *op, enum origin_type type,
                                  const struct sighting *sighting);
struct origin *origin_of_memory(const struct agent_op *op, enum origin_type type);
/* Tells an origin of the second sort what its memory turned out to hold. */
void origin_confirm(struct origin *origin, enum value_class kind);

void origin_release(struct origin *origin);
void origin_add_rival(struct origin *winner, const struct origin *loser);

/* Points `to` at the origin of `from`, with its hops, and lets go of what it had. */
void trail_assign(struct trail *to, const struct trail *from);
/* Notes what it means for the values to have been made by this op, or to have passed through it. */
void trail_note_op(struct trail *trail, const struct agent_op *op);
void taint_release(struct taint *taint);

/* The first tensor of a batch that holds the values says which sample they belong to. */
void trail_note_row(struct trail *trail, const struct agent_view *view);

#endif
