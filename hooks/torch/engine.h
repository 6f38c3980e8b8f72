/* Follows autograd's engine from node to node. PyTorch makes two records for each, which cost more
 * than most ops: one formats a name, and the other boxes the gradients. Once a class of node has
 * been seen in them, the hook reads the running node instead, and leaves them inactive. */
#ifndef HOOKS_TORCH_ENGINE_H
#define HOOKS_TORCH_ENGINE_H

#include "hooks/torch/threads.h"

/* On a release that it does not understand, every node keeps its records. */
void engine_start(void);
/* From the two records of a node, in this order. */
void engine_learn_of_evaluation(const char *name, struct agent_op_type type);
void engine_learn_of_node(const struct record *record);

/* Whether nodes can be told apart without their records, and so hidden. */
bool engine_is_understood(void);
/* Whether the running pass only fills in the weights' gradients, as a plain backward() does. */
bool engine_pass_is_plain(void);
bool engine_pass_keeps_graph(void);
int engine_pass_id(void);
/* From within a pass. `function` is called without the GIL, before backward() returns. A Python
 * callback will not do: a GPU's thread releases it some time later and takes the GIL for that,
 * which aborts the process if Python is exiting by then. */
void engine_call_at_end_of_pass(void (*function)(void));
/* The sequence number of the node that made a tensor, or UINT64_MAX. */
uint64_t engine_number_of_maker(const struct tensor *tensor);
/* From a hook of the running node: hides it, and on this thread the rest of these nodes in the
 * pass, with the accumulation of what they give. */
void engine_hide(struct torch_thread *thread, uint64_t maker, uint64_t first, uint64_t end);

#endif
