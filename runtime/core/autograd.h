/* The graph that reverse-mode differentiation walks. */
#ifndef RUNTIME_CORE_AUTOGRAD_H
#define RUNTIME_CORE_AUTOGRAD_H

#include "runtime/core/launch.h"

/* A recorded op. Its output owns it, and it holds references to its inputs. */
struct node {
  op_request request;
  tfc_tensor *output;
  tfc_tensor *grad; /* of the output; set while gradient functions run */
  const void *caller;
  const char *scope;
  uint64_t input_versions[MAX_INPUTS];
  uint64_t sequence;  /* greater than that of every node that it depends on */
  node *left, *right; /* in the queue of a backward pass */
};

bool grad_is_enabled(void);

/* While `input` is not NULL, this thread also records the ops that have no gradient, if they depend
 * on it, on a parameter or on a random draw. A tensor with no node is then a constant. */
void autograd_trace_from(const tfc_tensor *input);

/* Records the op if a gradient will be wanted from it. False on failure. */
bool autograd_record(context *cx, const op_request *request, tfc_tensor *output);

#endif
