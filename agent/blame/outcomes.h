/* What became of the lasting state after each finding. An outcome only ever gets worse. */
#ifndef AGENT_BLAME_OUTCOMES_H
#define AGENT_BLAME_OUTCOMES_H

#include "agent/blame/types.h"

/* As far as the harm itself tells. */
struct outcome outcome_of_harm(const struct harm *harm);
void outcomes_note_harm(struct root *root, const struct harm *harm);
/* The step or the run has ended, so an update that has not come will not. */
void outcomes_settle(bool has_run_ended);

#endif
