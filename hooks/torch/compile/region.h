/* One pass of a graph, as one op of the agent's. The ops inside it are hidden. All of this needs
 * the GIL. */
#ifndef HOOKS_TORCH_COMPILE_REGION_H
#define HOOKS_TORCH_COMPILE_REGION_H

#include "hooks/torch/compile/graph.h"

/* Returns false if memory has run out. `input_count` is the most that will be added. */
bool region_prepare(struct torch_thread *thread, struct graph_op *region, size_t input_count);
/* Returns NULL, adding nothing, for what is no tensor. */
struct agent_view *region_add_input(struct torch_thread *thread, struct graph_op *region,
                                    py_object *value);
void region_begin(struct graph_op *region);
/* After the pass has run, with the most outputs that will be added. */
bool region_make_room(struct graph_op *region, size_t output_count);
struct agent_view *region_add_output(struct graph_op *region, py_object *value, ssize_t source);
/* Ends the op, which may replay it, and frees its operands. Keeps any exception. */
void region_end(struct graph_op *region);

#endif
