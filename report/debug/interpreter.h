#ifndef REPORT_DEBUG_INTERPRETER_H
#define REPORT_DEBUG_INTERPRETER_H

#include "report/debug/session.h"

#define PROMPT "tfc> "

/* Runs one line and shows its output. A mistake gets a message on stderr that points at it. */
void interpret(struct session *session, const char *line);
/* Shows the session's screen, and keeps it for `prev` and for searches. */
void present(struct session *session);

#endif
