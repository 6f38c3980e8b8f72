/* Optimizers: which tensors are their weights and state, and when they step. */
#ifndef HOOKS_TORCH_TRAINING_H
#define HOOKS_TORCH_TRAINING_H

#include "agent/api/events.h"
#include "hooks/kit/api.h"

/* Returns whether the step was given a closure. */
bool training_optimizer_begins(void);
void training_optimizer_ends(void);

/* Returns whether to go on to the next weight. */
typedef bool weight_visitor(py_object *weight, void *context);

/* Needs the GIL. */
void training_visit_weights(py_object *optimizer, weight_visitor *visit, void *context);

/* Whether torch.compile's copy of an optimizer's step is on the stack. */
bool training_is_in_compiled_step(void);
/* Before its graph runs: learns its weights and state. Needs the GIL. */
void training_read_compiled_optimizer(void);
/* Visits that optimizer's weights. Needs the GIL. */
void training_visit_compiled_weights(weight_visitor *visit, void *context);

/* Of the optimizer that this thread last ran: "the learning rate of ... is NaN", or 0. */
extern AGENT_THREAD_LOCAL agent_name training_bad_setting;

#endif
