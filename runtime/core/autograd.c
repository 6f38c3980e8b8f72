#include "runtime/core/autograd.h"

static _Thread_local bool grad_disabled;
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

bool autograd_record(context *cx, const op_request *request, tfc_tensor *output) {
  if (!cx->builds_graph || !request->gradient || output->dtype == TFC_INT32 ||
      !wants_gradient(request))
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
  output->needs_grad = true;
  return true;
}
