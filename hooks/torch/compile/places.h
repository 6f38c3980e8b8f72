/* The line and the module of each node of a graph. All of this needs the GIL. */
#ifndef HOOKS_TORCH_COMPILE_PLACES_H
#define HOOKS_TORCH_COMPILE_PLACES_H

#include "hooks/torch/compile/graph.h"

/* While Dynamo compiles, and the node's modules are sure to be alive: reads them, and adds their
 * paths to graph->scopes. */
void places_note_modules(struct graph *graph, py_object *node, py_object *tracer);
/* The name of the run's first weight, or 0. */
agent_name places_first_weight(const struct graph_run *run);
struct place places_of_node(const struct graph_run *run, py_object *node);

#endif
