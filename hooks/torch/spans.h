/* Records that are not ops: autograd nodes, autograd.Function calls, compiled regions, optimizer
 * steps and record_function() scopes. They set the context of the ops inside them. */
#ifndef HOOKS_TORCH_SPANS_H
#define HOOKS_TORCH_SPANS_H

#include "hooks/torch/threads.h"

void span_begin(struct torch_thread *thread, const struct record *record, const char *name);
/* Ignores a record that began no span on this thread. */
void span_end(struct torch_thread *thread, const struct record *record);

/* For a node that has been read, and whose records may be inactive. It ends as they would. */
struct context *span_begin_node(struct torch_thread *thread, const struct record *record,
                                struct agent_op_type type, bool accumulates);
/* Hides the ops of the running node. */
void span_hide_node(struct torch_thread *thread);
/* A span that is inside nothing, for a replay. End it by its `key`. */
void span_begin_aside(struct torch_thread *thread, const void *key);

#endif
