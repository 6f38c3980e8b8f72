/* The rule: note births silently, follow them, and raise a finding only at a sink. These are the
 * slow path of an op, and take LOCK_BLAME themselves. They leave what they learn in the outbox, and
 * return whether that holds a harm, so pass each result to findings_publish. */
#ifndef AGENT_BLAME_BLAME_H
#define AGENT_BLAME_BLAME_H

#include "agent/api/events.h"

/* Before the op runs: gives a non-finite input an origin if it has none. */
bool blame_input(const struct agent_op *op, struct agent_view *input);
/* After the op: follows its non-finite outputs and clears the taints that it wrote over. */
bool blame_outputs(const struct agent_op *op);
bool blame_sink(enum agent_sink_kind kind, const struct agent_op *reader, struct agent_view *view);
/* Once a loss scale is below 1, what the last backward pass carried is no longer excused. */
bool blame_loss_scale(const struct agent_op *reader, const struct agent_view *scale);
/* For an output whose role is AGENT_ROLE_DROPPED_UPDATES. */
bool blame_dropped_updates(const struct agent_op *reader, const struct agent_view *count);
/* An output has passed TFC_FILTER. `view` is on the CPU. */
bool blame_match(const struct agent_op *op, const struct agent_view *view,
                 const struct census *census);
/* The op has failed, perhaps because of what lineage knows of its inputs. */
bool blame_refusal(const struct agent_op *op);
/* Gives `stand_in` the lineage of a non-finite input, which may be gone when its op is judged. */
bool blame_stand_in(const struct agent_op *op, const struct agent_view *input,
                    const struct agent_view *stand_in);
/* The program ends with an error. `how` names that, or is 0 if no value can be its cause. */
bool blame_giving_up(agent_name how, uint64_t time_ns);
/* Decides the harms that were waiting for what the program does next. */
bool blame_conclude(void);
/* From now on, what would have joined a finding is a new one. */
void blame_retire_findings(void);
bool blame_step_ends(void);
/* Once the harms of the step or the run have been published. */
void blame_settle_outcomes(bool has_run_ended);

/* Posts the last counts. Returns false if the lock cannot be had soon. */
bool blame_finish(void);
/* What a channel holds, as ops that were judged at once or late have left it. */
enum channel_state { CHANNEL_IS_CLEAN, CHANNEL_IS_BAD, CHANNEL_HAS_FINDING };
enum channel_state blame_of_channel(const struct agent_view *channel);
/* Lets go of what the storage held, if anything. */
void blame_forget(const struct agent_storage *storage);

/* As lineage_exact_count. */
uint64_t blame_known_count(const struct agent_view *view, unsigned *classes);

#endif
