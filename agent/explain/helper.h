/* The agent leaves debug information and reports to the tfc command, run as a hidden child. */
#ifndef AGENT_EXPLAIN_HELPER_H
#define AGENT_EXPLAIN_HELPER_H

#include "common/trace/finding.h"

/* Looks beside the agent, then in ../bin. */
void helper_locate(void);

struct helper_buffers {
  uint8_t request[FINDING_MAX_BYTES], answer[FINDING_MAX_BYTES];
};

/* Fills in the lines of a finding's frames. Its strings then point into `buffers`. On failure the
 * finding is left as it was. Safe in a signal handler. */
bool helper_resolve_in(struct finding *finding, struct helper_buffers *buffers);
/* The same, with buffers that last until the next call, and a warning on failure. Needs
 * LOCK_FINDINGS. */
void helper_resolve(struct finding *finding);

/* Saves this process's symbols and, if it is the launch's last, the report. `summary` then gets
 * one line, and is otherwise left empty. */
bool helper_finish(char *summary, size_t capacity);
/* Removes the oldest folders of the launch's ended helpers, as helper_finish does too. */
void helper_prune(void);

/* "tfc VERB FOLDER", in a form that works when typed where the program was started. */
void helper_add_command(struct text *text, const char *verb);

#endif
