/* What a node does besides computing its value. A replay must do none of that again. */
#ifndef HOOKS_TORCH_COMPILE_EFFECTS_H
#define HOOKS_TORCH_COMPILE_EFFECTS_H

#include "hooks/torch/compile/graph.h"

/* Notes it in the graph. Needs the GIL. */
void effects_note_node(struct graph *graph, py_object *node);
/* What the graph does to the tensor of this node. */
enum input_use effects_on_input(py_object *node);

#endif
