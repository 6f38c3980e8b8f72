/* Warns when the loss or a gradient jumps far beyond its recent spread, and says where that began.
 */
#ifndef AGENT_WATCH_SPIKES_H
#define AGENT_WATCH_SPIKES_H

#include "agent/api/events.h"

void spikes_note_loss(const struct agent_op *reader, const struct agent_view *loss);
void spikes_note_new_model(uint64_t step);
/* Once all of the step's ops have been judged. */
void spikes_step_ends(uint64_t step);

#endif
