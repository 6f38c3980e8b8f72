/* On an accelerator, results are checked by a jitted function that is queued behind the call. It
 * gives each one's worst element: a NaN, or else the largest by magnitude. */
#ifndef HOOKS_JAX_SUMMARIES_H
#define HOOKS_JAX_SUMMARIES_H

#include "hooks/jax/calls.h"

bool summaries_are_used(const struct program *program);
/* Once the call has its results. Never waits for the device. */
void summaries_queue(struct call *call);
bool summaries_are_ready(const struct call *call);
/* Adds the views of one result. `cursors` is a list that starts empty, and results come in order.
 */
void summaries_add_views(const struct call *call, uint32_t result, py_object *cursors,
                         struct views *views);

#endif
