/* The rule: note births silently, follow them, and raise a finding only at a sink. These are the
 * slow path of an op, and take LOCK_BLAME themselves. */
#ifndef AGENT_BLAME_BLAME_H
#define AGENT_BLAME_BLAME_H

#include "agent/events.h"

/* A scan has found non-finite values in the view. Its notes get their classes and count. */
#define CLASSES_NOT_COUNTED VALUE_NAN

/* Before the op runs: gives such an input an origin if it has none. */
void blame_input(const struct agent_op *op, struct agent_view *input);
/* After the op: follows its non-finite outputs and clears the stains that it wrote over. */
enum agent_verdict blame_outputs(const struct agent_op *op);
enum agent_verdict blame_sink(enum agent_sink_kind kind, const struct agent_op *reader,
                              struct agent_view *view);
enum agent_verdict blame_loss_scale(const struct agent_op *reader, const struct agent_view *scale);
/* An output has passed TFC_FILTER. `view` is on the CPU. */
enum agent_verdict blame_match(const struct agent_op *op, const struct agent_view *view,
                               const struct census *census);
/* The op has failed, so whatever lineage knows of its inputs has escaped. */
void blame_refusal(const struct agent_op *op);
/* Gives `stand_in` the lineage of a non-finite input, which may be gone when its op is judged. */
void blame_stand_in(const struct agent_op *op, const struct agent_view *input,
                    const struct agent_view *stand_in);
void blame_free(const struct agent_storage *storage);
void blame_step_ends(void);

/* Writes the last counts, unless the lock cannot be had soon. */
void blame_finish(void);
/* In a forked child. Lineage is kept, unless it may be half changed. */
void blame_after_fork(bool was_locked);

#endif
