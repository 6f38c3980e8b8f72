/* Nothing else belongs in this file: a call from here could bypass an interposer. */
#include "runtime/core/backend.h"

tfc_status tfc_dispatch(const tfc_call *call) {
  if (call->op->traits & (TFC_OP_VIEW | TFC_OP_UNWRITTEN))
    return TFC_OK;
  return backend_of(call->outputs[0].device)->kernels[call->op->index](call);
}

void tfc_notify(const tfc_event *event) {
  (void)event;
}
