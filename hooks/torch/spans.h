/* Records that are not ops: autograd nodes, autograd.Function calls, compiled regions, optimizer
 * steps and record_function() scopes. They set the context of the ops inside them. */
#ifndef HOOKS_TORCH_SPANS_H
#define HOOKS_TORCH_SPANS_H

#include "hooks/torch/threads.h"

void span_begin(struct torch_thread *thread, const struct record *record, const char *name);
/* Ignores a record that began no span on this thread. */
void span_end(struct torch_thread *thread, const struct record *record);

#endif
