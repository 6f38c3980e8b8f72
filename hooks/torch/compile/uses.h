/* A graph may test a value, as a guard does, or decide by it, as argmax does. Nothing bad comes out
 * of such an op, so no replay would show it. All of this needs the GIL. */
#ifndef HOOKS_TORCH_COMPILE_USES_H
#define HOOKS_TORCH_COMPILE_USES_H

#include "hooks/torch/compile/graph.h"

/* Lists those ops of a graph whose inputs are the nodes in `inputs`. */
void uses_find(struct graph *graph, py_object *module, py_object *inputs);
/* For a region that has its outputs: the traits of ops whose operand stays inside the graph. They
 * are taken to use the region's inputs. */
uint32_t uses_traits_of(const struct graph_op *region);
/* After a run, reports each op whose operand is one of its inputs or results. */
void uses_report(struct torch_thread *thread, const struct graph_run *run, py_object *results);

#endif
