/* torch.compile. Its kernels and their buffers cannot be seen, so what a region made is reported
 * when it is first read, as the output of a fused op at the line that called the region. */
#ifndef HOOKS_TORCH_COMPILED_H
#define HOOKS_TORCH_COMPILED_H

#include "hooks/torch/layout.h"
#include "hooks/torch/threads.h"

/* The thread's context is that of an outermost region, which has just begun. */
void compiled_region_begins(struct torch_thread *thread);
/* A graph, forward or backward, is about to run. What it makes can inherit from its inputs. */
void compiled_graph_begins(struct torch_thread *thread, struct values inputs);
/* A forward graph has run, and its inputs are still alive. */
void compiled_graph_ends(struct torch_thread *thread);
/* A compiled optimizer has written its weights. */
void compiled_step_ends(struct torch_thread *thread);

/* For a view whose storage is new to the hook. Returns whether a region made it. */
bool compiled_claim(struct torch_thread *thread, const struct agent_view *view);
/* The same for the gradients that are handed to an autograd node. */
void compiled_claim_gradients(struct torch_thread *thread, struct values gradients);

/* For TFC_UNFUSE: makes torch.compile run its functions as they are. Needs the GIL. Returns false
 * if the compiler has yet to be imported. */
bool compiled_switch_off(void);

#endif
