/* Warnings have the shape of findings, and are printed and saved in the same way. They stop
 * nothing. Call these with no lock held. */
#ifndef AGENT_EXPLAIN_WARNINGS_H
#define AGENT_EXPLAIN_WARNINGS_H

#include "agent/blame/types.h"

/* `fill` gets a zeroed warning, and runs with LOCK_BLAME. Returns its number, which is an earlier
 * one's if that has the same kind and line, or 0 if there are too many. */
uint32_t warnings_add(void (*fill)(struct finding *warning, const void *context),
                      const void *context, struct batch_row place);
/* Replaces its note, and prints that unless the warning has been repeated. */
void warnings_amend(uint32_t number, const char *note, bool is_withdrawn);

#endif
