/* Compiled code that cannot be replayed. Its kernels and their buffers cannot be seen, so what it
 * made is reported when it is first read, as the output of a fused op at the line that called it.
 */
#ifndef HOOKS_TORCH_COMPILE_UNSEEN_H
#define HOOKS_TORCH_COMPILE_UNSEEN_H

#include "hooks/torch/layout.h"
#include "hooks/torch/threads.h"

/* The thread's context is that of an outermost region, which has just begun. */
void unseen_region_begins(struct torch_thread *thread);
/* A graph, forward or backward, is about to run. What it makes can inherit from its inputs. */
void unseen_graph_begins(struct torch_thread *thread, struct values inputs);
/* A forward graph has run, and its inputs are still alive. */
void unseen_graph_ends(struct torch_thread *thread);
/* A compiled optimizer has written its weights. */
void unseen_step_ends(struct torch_thread *thread);

/* Calls a captured graph as such a region, and returns a new reference. Needs the GIL. */
py_object *unseen_run(struct torch_thread *thread, struct place place, agent_name refusal,
                      py_object *compiled, py_object *arguments);
/* That graph has written this input. */
void unseen_note_update(struct torch_thread *thread, const struct tensor *tensor);

/* For an input of a visible op, whose storage is new to the hook or was made in such a region.
 * Returns whether a region is taken to have written it. */
bool unseen_claim(struct torch_thread *thread, const struct agent_view *view);
/* The same for the gradients that are handed to an autograd node. */
void unseen_claim_gradients(struct torch_thread *thread, struct values gradients);
/* Like tensor_view, and claims it if need be. */
bool unseen_view(struct torch_thread *thread, const struct tensor *tensor, struct agent_view *view);

#endif
