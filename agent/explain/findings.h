/* Turns what the blame rule has posted into records, saved operands and printed findings. */
#ifndef AGENT_EXPLAIN_FINDINGS_H
#define AGENT_EXPLAIN_FINDINGS_H

#include "agent/api/events.h"
#include "common/trace/finding.h"

/* Call after each function of blame.h, with its result. After a harm it returns once that has been
 * reported. Otherwise it never waits for another thread. */
enum agent_action findings_publish(bool has_harm);

/* Hands what agent_stop_message() gave on another thread to this one. */
/* A line for each. */
void findings_add_since_retired(struct text *text);
void findings_set_stop_message(const char *message);

/* Needs LOCK_FINDINGS. */
void findings_print(const struct finding *finding, bool saved);

#endif
