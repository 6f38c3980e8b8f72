#include "hooks/numpy/report.h"

#include "agent/api/process.h"
#include "hooks/kit/calls.h"
#include "hooks/kit/sites.h"
#include "hooks/numpy/op_types.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#define MAX_INPUTS 8

static const struct agent_host host = {"numpy", .is_library = true, .copies_unseen = true,
                                       .ends_steps = true};

py_object *numpy_scalar_types[3];
static const _Atomic size_t always = 1;
const _Atomic size_t *numpy_interest = &always;
static bool has_seen_flag;

void numpy_skip_first_op(void) {
  numpy_interest = agent_bad_tensor_count;
}

/* ---- Views ---- */

struct operand {
  struct axes axes;
  double number;
};

static enum dtype scalar_dtype(const py_object *object) {
  static const enum dtype dtypes[] = {DTYPE_F16, DTYPE_F32, DTYPE_F64};
  for (size_t i = 0; i < ARRAY_LENGTH(dtypes); i++)
    if (py_type(object) == numpy_scalar_types[i])
      return dtypes[i];
  return py_type(object) == py.float_type ? DTYPE_F64 : DTYPE_OTHER;
}

/* A value that no op made is a missing one, or a mask. */
static bool identify(const py_object *object, struct agent_view *view) {
  if (is_ndarray(object))
    *view = ndarray_identify(object);
  else if (scalar_dtype(object))
    *view = (struct agent_view){.data = py_body(object),
                                .storage = {(uintptr_t)object, 1, UINT64_MAX},
                                .dtype = scalar_dtype(object)};
  else
    return false;
  view->handle = object;
  view->flags = AGENT_VIEW_MEANT;
  return true;
}

static bool read_operand(py_object *object, struct agent_view *view, struct operand *operand) {
  if (identify(object, view))
    return !is_ndarray(object) || ndarray_view(object, view, &operand->axes);
  if (!py_is(object, PY_INT))
    return false;
  operand->number = (double)py.PyLong_AsLong(object);
  py.PyErr_Clear();
  *view = (struct agent_view){
      .data = &operand->number, .storage = {(uintptr_t)operand, 1, UINT64_MAX}, .dtype = DTYPE_F64};
  return true;
}

/* The death of a Python number goes unseen, and that of a clean array is not worth watching for. */
static void let_go(const struct agent_view *view) {
  const py_object *object = view->handle;
  if (!object || py_type(object) == py.float_type || !agent_may_be_bad(view))
    agent_forget(&view->storage);
}

bool numpy_may_be_bad(const py_object *object) {
  struct agent_view view;
  return identify(object, &view) && agent_may_be_bad(&view);
}

static bool reads_bad_value(const struct numpy_call *call) {
  if (call->self && numpy_may_be_bad(call->self))
    return true;
  for (size_t i = 0; i < call->argument_count; i++) {
    py_object *argument = call->arguments[i], *item;
    if (numpy_may_be_bad(argument))
      return true;
    for (ssize_t j = 0; (item = py_at(argument, j)); j++)
      if (numpy_may_be_bad(item))
        return true;
  }
  return false;
}

/* ---- Where the call is ---- */

static bool is_in_file(const struct python_frame *frame, const char *const *parts, size_t count) {
  char file[PATH_MAX];
  struct text text = TEXT_OVER(file);
  python_add_string(&text, python_frame_file(frame));
  for (size_t i = 0; i < count; i++)
    if (strstr(file, parts[i]))
      return true;
  return false;
}

static bool is_called_from(const char *const *parts, size_t count, int most_frames) {
  struct python_frame frame;
  for (bool more = python_innermost_frame(&frame); more && most_frames--;
       more = python_outer_frame(&frame))
    if (is_in_file(&frame, parts, count))
      return true;
  return false;
}

/* These compute a NaN in order to say that a value is missing, or to mask it. */
static bool handles_missing_values(void) {
  static const char *const files[] = {"/numpy/ma/", "nanfunctions", "/pandas/core/nanops.py"};
  return is_called_from(files, ARRAY_LENGTH(files), 3);
}

static bool is_first_op(const struct numpy_call *call) {
  static const char *const importing[] = {"<frozen importlib"};
  if (numpy_interest != &always || call->name || is_called_from(importing, 1, INT_MAX))
    return false;
  numpy_skip_first_op();
  return true;
}

/* ---- Ops ---- */

struct inputs {
  struct agent_view views[MAX_INPUTS];
  struct operand operands[MAX_INPUTS];
  uint32_t count;
};

static void add_input(struct inputs *inputs, py_object *object) {
  if (inputs->count < MAX_INPUTS &&
      read_operand(object, &inputs->views[inputs->count], &inputs->operands[inputs->count]))
    inputs->count++;
}

static void add_inputs(struct inputs *inputs, const struct numpy_call *call, size_t count,
                       bool takes_numbers) {
  if (call->self)
    add_input(inputs, call->self);
  for (size_t i = 0; i < count && i < call->argument_count; i++) {
    py_object *argument = call->arguments[i], *item;
    if (takes_numbers || !py_is(argument, PY_INT))
      add_input(inputs, argument);
    for (ssize_t j = 0; (item = py_at(argument, j)); j++)
      if (numpy_may_be_bad(item))
        add_input(inputs, item);
  }
}

static bool goes_on(enum agent_action action) {
  if (action == AGENT_STOP)
    py.PyErr_SetString(*py.floating_point_error, agent_stop_message());
  return action != AGENT_STOP;
}

static bool report(const struct numpy_call *call) {
  struct inputs inputs;
  struct agent_view output = {0};
  struct operand result;
  struct agent_op op = {.host = &host, .phase = PHASE_FORWARD, .inputs = inputs.views};
  size_t count = SIZE_MAX;
  op.type = numpy_op_type(call->name, call->self, &count);
  bool is_float =
      read_operand(call->result, &output, &result) && output.handle && view_is_float(&output);
  if (op.type.traits & AGENT_OP_SELECTS && agent_is_finite(&output))
    return true;
  inputs.count = 0;
  add_inputs(&inputs, call, count, op.type.traits & AGENT_OP_ELEMENTWISE);
  if (call->has_flagged && !(op.type.traits & AGENT_OP_SELECTS) && !handles_missing_values())
    output.flags = 0;
  op.input_count = inputs.count;
  op.site = python_site();
  agent_op_begin(&op);
  op.outputs = &output;
  op.output_count = is_float;
  enum agent_action action = agent_op_end(&op);
  for (uint32_t i = 0; i < inputs.count; i++)
    let_go(&inputs.views[i]);
  if (is_float)
    let_go(&output);
  return goes_on(action);
}

bool numpy_report(const struct numpy_call *call) {
  struct agent_view result;
  struct operand operand;
  /* A flag may be left over from other code. */
  bool may_be_birth = call->has_flagged && read_operand(call->result, &result, &operand) &&
                      !agent_is_finite(&result);
  if (agent_is_paused || !(may_be_birth || reads_bad_value(call) || is_first_op(call)))
    return true;
  int saved_errno = errno;
  has_seen_flag |= may_be_birth;
  size_t mark = py_mark();
  bool may_go_on = report(call);
  py_unwind(mark);
  errno = saved_errno;
  return may_go_on;
}

bool numpy_report_shown(const char *how, py_object *value, uint32_t traits) {
  struct agent_view view;
  struct operand operand;
  if (!has_seen_flag || agent_is_paused || !value || !read_operand(value, &view, &operand) ||
      agent_is_finite(&view))
    return true;
  enum agent_action action = agent_sink(
      AGENT_SINK_SHOWN, &(struct agent_op){.host = &host,
                                           .type = {agent_name_of(how), .traits = traits},
                                           .phase = PHASE_FORWARD,
                                           .site = python_site(),
                                           .inputs = &view,
                                           .input_count = 1});
  let_go(&view);
  return goes_on(action);
}
