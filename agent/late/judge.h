#ifndef AGENT_LATE_JUDGE_H
#define AGENT_LATE_JUDGE_H

#include "agent/late/entry.h"

/* Puts an entry whose scans are done through the blame rule, and into the trace. */
enum agent_verdict judge_entry(struct entry *entry);

#endif
