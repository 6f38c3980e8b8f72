#include "runtime/core/autograd.h"

static _Thread_local bool grad_disabled;
static _Thread_local const tfc_tensor *traced_input;
static atomic_uint_fast64_t next_sequence;

bool grad_is_enabled(void) {
  return !grad_disabled;
}

bool tfc_enable_grad(bool enabled) {
  bool was_enabled = !grad_disabled;
  grad_disabled = !enabled;
  return was_enabled;
}

static bool wants_gradient(const op_request *request) {
  for (int input = 0; input < MAX_INPUTS && request->inputs[input]; input++)
    if (request->inputs[input]->needs_grad)
      return true;
  return false;
}

void autograd_trace_from(const tfc_tensor *input) {
  traced_input = input;
}

static bool is_traced(const op_request *request) {
  for (int i = 0; i < MAX_INPUTS && request->inputs[i]; i++) {
    const tfc_tensor *x = request->inputs[i];
    if (x == traced_input || x->node || x->is_parameter)
      return true;
  }
  return request->op == OP_uniform || request->op == OP_normal;
}

bool autograd_record(context *cx, const op_request *request, tfc_tensor *output) {
  bool has_gradient = cx->builds_graph && request->gradient && output->dtype != TFC_INT32 &&
                      wants_gradient(request);
  /* Only a new parameter has an output name here, and it must stay a leaf. */
  if (!has_gradient && !(traced_input && !request->output_name && is_traced(request)))
    return true;
  node *record = allocate_record(cx, sizeof *record);
  if (!record)
    return false;
  record->request = *request;
  record->output = output;
  record->caller = cx->caller;
  record->scope = cx->scope;
  record->sequence = atomic_fetch_add(&next_sequence, 1);
  for (int input = 0; input < MAX_INPUTS && request->inputs[input]; input++)
    record->input_versions[input] = tensor_ref(request->inputs[input])->storage->version;
  output->node = record;
  output->needs_grad = has_gradient;
  return true;
}
