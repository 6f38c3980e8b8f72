/* Runs a graph's nodes one by one, so that their ops are seen, each at the line that made its
 * node. All of this needs the GIL. */
#ifndef HOOKS_TORCH_COMPILE_INTERPRETER_H
#define HOOKS_TORCH_COMPILE_INTERPRETER_H

#include "hooks/torch/compile/graph.h"

struct interpretation {
  struct torch_thread *thread;
  const struct graph_run *run;
  py_object *drawing_nodes; /* a set, which gains each node that draws random numbers */
  bool compiles_those; /* each alone, which makes it draw the numbers that Inductor's code did */
  bool is_out_of_room;
};

/* Between these, graphs that higher-order ops run on this thread are interpreted in the same way.
 */
void interpreter_begin(struct interpretation *interpretation);
void interpreter_end(void);
/* The graph's results, as a temporary. */
py_object *interpreter_run(py_object *inputs);

#endif
