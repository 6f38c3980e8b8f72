/* The second stage of the pipeline for a late back end: turns a plan into orders, and queues them.
 */
#ifndef AGENT_EVENTS_LATE_H
#define AGENT_EVENTS_LATE_H

#include "agent/api/events.h"
#include "common/trace/records.h"

/* That of the last op to be queued; NULL in a process that has used no late back end. */
extern const struct agent_host *_Atomic late_last_host;

/* These scan the views that have VIEW_TO_SCAN. The first sets op->scanned_inputs. */
void late_inputs(struct agent_op *op);
enum agent_action late_outputs(const struct agent_op *op);
/* Waits, and puts in `classes`, unless that is NULL, what each output holds. One that is finite is
 * then measured, and needs no other scan. Returns false if nothing could be learnt. */
bool late_probe_outputs(const struct agent_op *op, uint8_t *classes);

enum agent_action late_sink(enum agent_sink_kind kind, const struct agent_op *reader,
                            const struct agent_view *view);
enum agent_action late_loss_scale(const struct agent_op *reader, const struct agent_view *scale);
void late_step(const struct step_record *record);
/* Lets go of what queued ops have left in the storage. */
void late_forget(const struct agent_storage *storage);

#endif
