/* Keeps what a run of a graph was given, until it can no longer be wanted for a replay. All of
 * this needs the GIL, and expects the thread's ops to be hidden. */
#ifndef HOOKS_TORCH_COMPILE_INPUTS_H
#define HOOKS_TORCH_COMPILE_INPUTS_H

#include "hooks/torch/compile/graph.h"

/* Returns the class of an argument that a replay could not copy, or NULL. */
const char *inputs_read(struct graph_run *run, py_object *arguments);
/* Just before the graph runs: keeps what it will change, and the thread's modes. */
void inputs_keep(struct torch_thread *thread, struct graph_run *run);
/* Just after. */
void inputs_note_changes(struct graph_run *run);
/* Makes the run fit to be held by its autograd node. */
void inputs_keep_for_backward(struct graph_run *run);

/* Copies that findings take for the tensor itself, as temporaries. The second is detached. */
py_object *inputs_clone(struct torch_thread *thread, py_object *tensor);
py_object *inputs_stand_in(struct torch_thread *thread, py_object *tensor);
/* -1 for an inference tensor. */
long inputs_version(py_object *tensor);

#endif
