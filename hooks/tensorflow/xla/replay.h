/* Runs an XLA kernel's function again, unfused, on scratch variables. */
#ifndef HOOKS_TENSORFLOW_XLA_REPLAY_H
#define HOOKS_TENSORFLOW_XLA_REPLAY_H

#include "agent/api/events.h"

/* For the op of a struct run. */
agent_replay replay_xla;

#endif
