/* The agent's side of the events that are not ops: what ops add to the summary of a step. */
#ifndef AGENT_MARKS_H
#define AGENT_MARKS_H

#include "agent/events.h"

#include <stdatomic.h>

struct step_tally {
  _Atomic uint64_t phase_ns[PHASE_COUNT];
  _Atomic uint64_t bad_outputs;
};
extern struct step_tally step_tally;

void marks_note_loss(double loss);
/* Lists the host in the report. Cheap after the first call on each thread. */
void marks_note_host(const struct agent_host *host);
/* In a forked child, which has a journal of its own. */
void marks_forget(void);

#endif
