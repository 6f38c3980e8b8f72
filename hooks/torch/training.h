/* The training loop as a whole: where its steps end, and what its optimizers keep. */
#ifndef HOOKS_TORCH_TRAINING_H
#define HOOKS_TORCH_TRAINING_H

#include "hooks/torch/library.h"

/* Returns whether the step was given a closure. */
bool training_optimizer_begins(void);
void training_optimizer_ends(void);

/* Returns whether to go on to the next weight. */
typedef bool weight_visitor(const struct tensor *weight, void *context);

/* Whether torch.compile's copy of an optimizer's step is on the stack. */
bool training_is_in_compiled_step(void);
/* Visits that optimizer's weights and ends the step. Needs the GIL. */
void training_finish_compiled_step(weight_visitor *visit, void *context);

/* The loss scaler's update ends a step, even one that it made the optimizer skip. */
void training_scale_updated(void);

/* A hand-written step ends once each weight that got a gradient has been written, or failing that,
 * when the next graph is begun. */
void training_gradient_accumulated(void);
void training_weight_written(const void *storage);
void training_graph_grows(void);

#endif
