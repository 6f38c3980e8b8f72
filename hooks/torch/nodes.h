/* Where each autograd node was made, so that a backward op gets its forward line and module. A node
 * is known by its thread and a sequence number. Each thread remembers its last 262,144. */
#ifndef HOOKS_TORCH_NODES_H
#define HOOKS_TORCH_NODES_H

#include "hooks/torch/threads.h"

/* Gives a place to the nodes that this thread has made since the last call, up to `end`. */
void nodes_place(struct torch_thread *thread, uint64_t end, struct place place);
/* Changes the scope of this thread's nodes from `first` on. */
void nodes_rename(struct torch_thread *thread, uint64_t first, agent_name scope);
/* All zero if the node is forgotten. Any thread may ask. */
struct place nodes_find(uint64_t thread_id, uint64_t sequence_number);
/* The place of the node that made a tensor on this thread; all zero if there is none. */
struct place nodes_find_maker(const struct torch_thread *thread, const struct tensor *tensor);

#endif
