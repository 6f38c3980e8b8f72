/* Lines of the user's source, as lasting objects that can be compared by address. */
#ifndef HOOKS_TENSORFLOW_PYTHON_LINES_H
#define HOOKS_TENSORFLOW_PYTHON_LINES_H

#include "agent/api/events.h"

/* NULL if there is no memory for it. */
const struct agent_frame *line_keep(const struct agent_frame *frame);

/* A site that holds only this line, marked as a guess. 0 if `line` is NULL. */
agent_site line_as_guess(const struct agent_frame *line);

uint64_t line_key(const char *file, uint32_t number);

#endif
