/* Turns what reaches a sink into findings: one for each root cause. */
#ifndef AGENT_BLAME_FINDINGS_H
#define AGENT_BLAME_FINDINGS_H

#include "agent/blame/lineage.h"

/* Saves and prints a new finding, or adds to the one that the trail's origin belongs to. */
enum agent_verdict findings_reach(const struct trail *trail, enum sink sink, agent_name sink_name);

/* Hands what agent_stop_message() gave on another thread to this one. */
void findings_set_stop_message(const char *message);

/* In a forked child, which has a journal of its own. */
void findings_forget(void);
/* Whether the origin follows from a finding that is still at work. */
bool findings_explain(const struct origin *origin);
void findings_print(const struct finding *finding, bool saved);

#endif
