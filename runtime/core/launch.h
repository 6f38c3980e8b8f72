/* From checked arguments to tfc_dispatch(). Once the context has failed, these do nothing, so a
 * request may hold the NULL results of earlier calls. */
#ifndef RUNTIME_CORE_LAUNCH_H
#define RUNTIME_CORE_LAUNCH_H

#include "runtime/core/tensor.h"

#define MAX_INPUTS 4
#define MAX_SCALARS 7

typedef struct node node;

/* The gradient for one input of a recorded op. It may have the shape that the input was broadcast
 * to: autograd sums it down. */
typedef tfc_tensor *gradient_fn(context *cx, const node *of, int input);

typedef struct op_request {
  op_id op;
  tfc_tensor *inputs[MAX_INPUTS]; /* NULL after the last */
  double scalars[MAX_SCALARS];
  uint32_t scalar_count;
  op_attributes attributes;
  gradient_fn *gradient; /* NULL if the op has none */
  const char *output_name;
  uint32_t output_flags; /* TFC_OPERAND_* */
} op_request;

/* Runs the op into a new tensor, and records it for autograd. */
tfc_tensor *launch(context *cx, const op_request *request, tfc_dtype dtype, const tfc_shape *shape);
/* Makes a view of the first input, and records it for autograd. */
tfc_tensor *launch_view(context *cx, const op_request *request, const layout *view);

typedef struct state_output {
  tfc_tensor *tensor;
  uint32_t flags; /* besides TFC_OPERAND_STATE */
} state_output;

/* Runs an op that overwrites lasting state. */
void launch_update(context *cx, const op_request *request, const state_output *outputs, int count);

#endif
