/* Runs a graph again, op by op, on copies of what it was given. */
#ifndef HOOKS_TORCH_COMPILE_REPLAY_H
#define HOOKS_TORCH_COMPILE_REPLAY_H

#include "hooks/torch/compile/graph.h"

/* For the op of a struct graph_op. */
agent_replay replay_graph;

#endif
