/* A guard or a loss scaler that drops most updates. Neither says so, but each must first look at
 * a bad loss or bad gradients. That pass counts as dropped unless it goes on to train. */
#ifndef AGENT_BLAME_STALL_H
#define AGENT_BLAME_STALL_H

#include "agent/blame/types.h"

/* The program has tested these values for being finite, or else has read them as a number. */
void stall_note_refusal(const struct trail *trail, bool is_tested);
void stall_note_loss_scale(double scale);
/* A short run may end before the stall is certain. */
/* From a guard that works out of sight, and counts what it drops. */
void stall_note_count(double dropped_in_a_row);
void stall_run_ends(void);

#endif
