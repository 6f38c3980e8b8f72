/* What the hook adds to a finding, once there is a non-finite value to look at. */
#ifndef HOOKS_TENSORFLOW_RUNTIME_DETAILS_H
#define HOOKS_TENSORFLOW_RUNTIME_DETAILS_H

#include "agent/api/events.h"

/* For ops whose context is a struct run. */
extern const struct agent_host kernel_host;

#endif
