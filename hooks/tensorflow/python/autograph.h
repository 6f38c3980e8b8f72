/* AutoGraph runs rewritten copies of the user's functions. This maps their lines back. */
#ifndef HOOKS_TENSORFLOW_PYTHON_AUTOGRAPH_H
#define HOOKS_TENSORFLOW_PYTHON_AUTOGRAPH_H

#include "agent/api/events.h"

/* Returns true once every patch is in place. */
bool autograph_patch(void);

bool autograph_wrote(const char *file);
/* NULL for a line that stands for none of the original's. Needs no GIL. */
const struct agent_frame *autograph_original(const char *file, uint32_t line);

#endif
