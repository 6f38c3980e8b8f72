/* The record of each step. Its timings are taken as it ends, and the rest as its ops are judged. */
#ifndef AGENT_EVENTS_STEP_SUMMARY_H
#define AGENT_EVENTS_STEP_SUMMARY_H

#include "agent/api/events.h"
#include "common/trace/records.h"

/* Counts the step as ended. */
struct step_record step_summary_take_times(void);

void step_summary_add_bad_outputs(uint64_t count);
void step_summary_set_loss(const struct agent_view *loss);
void step_summary_write(struct step_record *record);

#endif
