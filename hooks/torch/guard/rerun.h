/* Calls a model again, fully watched, and leaves the program's state as it was. */
#ifndef HOOKS_TORCH_GUARD_RERUN_H
#define HOOKS_TORCH_GUARD_RERUN_H

#include "agent/api/events.h"

/* For a struct guard_region. */
agent_replay rerun_region;

#endif
