#include "tests/runtime/observer.h"

#include <dlfcn.h>
#include <math.h>
#include <stdatomic.h>
#include <stddef.h>

/* Checking TFC_OP_SELECTS takes quadratic time. */
#define LARGEST_SELECTION_CHECKED 64

_Thread_local void (*on_call)(const tfc_call *call);
_Thread_local void (*on_event)(const tfc_event *event);

static tfc_status (*real_dispatch)(const tfc_call *call);
static _Atomic(const char *) breach;
static atomic_bool has_run[TFC_MAX_OPS];
static _Thread_local bool is_dispatching;

extern const char __executable_start[], etext[];

__attribute__((constructor)) static void find_real_dispatch(void) {
  real_dispatch = dlsym(RTLD_NEXT, "tfc_dispatch");
}

const char *contract_breach(void) {
  const char *first = atomic_exchange(&breach, NULL);
  return first ? first : "";
}

bool op_has_run(uint32_t index) {
  return has_run[index];
}

static void require(bool kept, const char *promise) {
  if (!kept)
    atomic_compare_exchange_strong(&breach, &(const char *){NULL}, promise);
}

static int64_t count_of(const tfc_operand *x) {
  int64_t count = 1;
  for (int axis = 0; axis < x->rank; axis++)
    count *= x->shape[axis];
  return count;
}

static int64_t offset_of(const tfc_operand *x, int64_t position) {
  int64_t offset = 0;
  for (int axis = x->rank - 1; axis >= 0; position /= x->shape[axis--])
    offset += position % x->shape[axis] * x->strides[axis];
  return offset;
}

static void check_operand(const tfc_operand *x) {
  int64_t count = count_of(x), size = x->dtype == TFC_FLOAT32 || x->dtype == TFC_INT32 ? 4 : 2;
  uint64_t reach = count ? (offset_of(x, count - 1) + 1) * size : 0;
  require(x->offset_bytes + reach <= x->storage_bytes, "an operand lies within its storage");
  require(x->storage && x->generation, "an operand has a storage and a generation");
}

static bool is_among_inputs(const tfc_call *call, float value) {
  for (const tfc_operand *x = call->inputs; x < call->inputs + call->input_count; x++)
    for (int64_t i = 0; x->dtype == TFC_FLOAT32 && i < count_of(x); i++) {
      float candidate = ((const float *)x->data)[offset_of(x, i)];
      if (fabsf(candidate) == fabsf(value) || (isnan(candidate) && isnan(value)))
        return true;
    }
  return false;
}

static void check_selection(const tfc_call *call) {
  const tfc_operand *output = &call->outputs[0];
  const float *values = output->data;
  if (output->device.type == TFC_DEVICE_CPU && call->inputs->device.type == TFC_DEVICE_CPU &&
      output->dtype == TFC_FLOAT32 && count_of(output) <= LARGEST_SELECTION_CHECKED)
    for (int64_t i = 0; i < count_of(output); i++)
      require(values[i] == 0 || is_among_inputs(call, values[i]), "SELECTS makes no new value");
}

static void check_output(const tfc_call *call, const tfc_operand *output) {
  bool is_input = false;
  for (uint32_t i = 0; i < call->input_count; i++)
    is_input |= call->inputs[i].generation == output->generation;
  bool may_be_input = (call->op->traits & TFC_OP_VIEW) || (output->flags & TFC_OPERAND_STATE);
  require(is_input == may_be_input, "just views and state share an input's storage");
  check_operand(output);
}

static bool is_in_program(const void *address) {
  return (uintptr_t)address >= (uintptr_t)__executable_start &&
         (uintptr_t)address < (uintptr_t)etext;
}

tfc_status tfc_dispatch(const tfc_call *call) {
  require(call->version == TFC_DISPATCH_VERSION, "a call has the version");
  require(!is_dispatching, "calls never nest");
  require(is_in_program(call->caller), "the caller is in the program");
  require(!call->forward_op || call->phase == TFC_PHASE_BACKWARD,
          "only gradients have a forward op");
  require((call->phase == TFC_PHASE_INPUT) == !!(call->op->traits & TFC_OP_IMPORTS),
          "imports are the input phase");
  for (uint32_t i = 0; i < call->input_count; i++)
    check_operand(&call->inputs[i]);
  for (uint32_t i = 0; i < call->output_count; i++)
    check_output(call, &call->outputs[i]);
  for (uint32_t i = 0; i < call->scalar_count && call->phase == TFC_PHASE_OPTIMIZER; i++)
    require(isfinite(call->scalars[i]), "the library makes up no infinite scalar");

  is_dispatching = true;
  tfc_status status = real_dispatch(call);
  is_dispatching = false;

  has_run[call->op->index] = true;
  if (status == TFC_OK &&
      ((call->op->traits & TFC_OP_SELECTS) || (call->outputs[0].flags & TFC_OPERAND_SELECTED)))
    check_selection(call);
  if (on_call)
    on_call(call);
  return status;
}

void tfc_notify(const tfc_event *event) {
  require(event->version == TFC_DISPATCH_VERSION, "an event has the version");
  if (event->kind == TFC_EVENT_LOSS || event->kind == TFC_EVENT_READ) {
    require(is_in_program(event->caller), "the reader is in the program");
    check_operand(event->operand);
  }
  if (on_event)
    on_event(event);
}
