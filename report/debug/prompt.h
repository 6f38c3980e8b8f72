#ifndef REPORT_DEBUG_PROMPT_H
#define REPORT_DEBUG_PROMPT_H

#include "report/debug/session.h"

/* Takes commands from stdin until one leaves. Ctrl-D counts as `exit`. The end of a script, or the
 * loss of the terminal, counts as `detach`. */
void prompt_loop(struct session *session);
/* The same with line editing. Returns false at once in a build without libedit. */
bool editor_loop(struct session *session);

#endif
