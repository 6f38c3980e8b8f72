#include "hooks/jax/interpreter.h"

#include "common/base/system.h"
#include "hooks/jax/control_flow.h"
#include "hooks/jax/dataflow.h"
#include "hooks/jax/primitives.h"
#include "hooks/jax/replay.h"

#include <string.h>

static struct agent_op op_in_replay(const struct interpreter *state, struct agent_op_type type) {
  struct agent_op op = op_at(state->place, type);
  op.type.traits |= AGENT_OP_IN_REPLAY;
  return op;
}

void interpreter_report(const struct interpreter *state, struct agent_op_type type,
                        py_object *operands, py_object *results, uint32_t output_flags) {
  struct views inputs = {0}, outputs = {0};
  for (ssize_t i = 0; py_at(operands, i); i++)
    views_add(&inputs, py_at(operands, i), NULL, 0);
  for (ssize_t i = 0; py_at(results, i); i++) {
    bool is_operand = false;
    for (ssize_t j = 0; py_at(operands, j); j++)
      is_operand |=
          array_under_tracers(py_at(operands, j)) == array_under_tracers(py_at(results, i));
    views_add(&outputs, py_at(results, i), NULL,
              is_operand ? AGENT_VIEW_ALIAS : AGENT_VIEW_FRESH | output_flags);
  }
  struct agent_op op = op_in_replay(state, type);
  op.inputs = views_finish(&inputs);
  op.input_count = inputs.count;
  op.outputs = views_finish(&outputs);
  if (!py.PyErr_Occurred()) {
    jax_note = state->note;
    agent_op_begin(&op);
    op.output_count = outputs.count;
    agent_op_end(&op);
    jax_note = NULL;
  }
  views_free(&inputs);
  views_free(&outputs);
}

void interpreter_link(const struct interpreter *state, py_object *operands, py_object *result) {
  struct interpreter apart = *state;
  apart.place.traits = 0;
  struct agent_op_type type = {state->call->program->type.name, .traits = AGENT_OP_STANDS_IN};
  interpreter_report(&apart, type, operands, py_build("(O)", result), 0);
}

static void check_loss(const struct interpreter *state, py_object *loss) {
  struct views views = {0};
  views_add(&views, loss, NULL, 0);
  struct agent_op reader = op_in_replay(state, state->call->program->type);
  reader.type.traits |= AGENT_OP_TAPED;
  reader.inputs = views_finish(&views);
  reader.input_count = views.count;
  if (!py.PyErr_Occurred())
    agent_sink(AGENT_SINK_LOSS_TERM, &reader);
  views_free(&views);
}

/* ---- Primitives ---- */

/* The replay has one device, so whatever names others is left out. */
static py_object *parameters_on_one_device(py_object *equation) {
  static const char *const keys[] = {"sharding", "out_sharding", "dst_sharding"};
  py_object *parameters = py_call(py_get(equation, "params"), "copy", "()");
  for (size_t i = 0; parameters && i < ARRAY_LENGTH(keys); i++)
    if (py.PyDict_GetItemString(parameters, keys[i]))
      py_store(parameters, py_build("s", keys[i]), py.none);
  return parameters;
}

static py_object *bind(py_object *equation, const char *name, py_object *operands) {
  py_object *parameters = parameters_on_one_device(equation);
  if (has_word("psum_invariant psum2", name))
    return py_call(py_get(jax.api, "lax"), "psum", "(OO)", operands,
                   py_lookup(parameters, py_build("s", "axes")));
  py_object *primitive = py_get(equation, "primitive");
  py_object *results = py_apply(py_get(primitive, "bind"), py_tuple(operands), parameters);
  return py_is_true(py_get(primitive, "multiple_results")) ? results : py_build("[O]", results);
}

/* The forward pass works out slopes, such as 0.5 / sqrt(x), straight after their op and with its
 * traceback. They belong to its gradient. */
static bool is_slope(const struct interpreter *state, py_object *equation, py_object **steep) {
  py_object *traceback = py_get(equation, "source_info.traceback");
  if (traceback == *steep)
    return state->place.traits & AGENT_OP_TAPED;
  bool is_steep = has_steep_slope(primitive_type(primitive_name(equation)).family);
  *steep = is_steep && traceback != py.none ? traceback : NULL;
  return false;
}

static py_object *run_primitive(struct interpreter *state, py_object *equation, py_object *operands,
                                py_object **steep) {
  const char *name = primitive_name(equation);
  if (primitive_only_places(name))
    return operands;
  if (starts_with(name, "debug_"))
    return py_list();
  if (has_side_effects(equation) || strstr(name, "callback"))
    return jax_refuse("it calls back into the program, or has another side effect");
  state->place.is_backward |= is_slope(state, equation, steep);
  py_object *results = bind(equation, name, operands);
  jax_parameters = primitive_parameters(equation);
  interpreter_report(state, primitive_type(name), operands, results, 0);
  jax_parameters = NULL;
  return results;
}

/* ---- Jaxprs ---- */

/* As a plain NumPy array, it has no mesh in its type. */
static py_object *value_of_literal(py_object *literal) {
  py_object *value = py_get(literal, "val"), *dtype = py_optional(literal, "aval.dtype");
  return dtype && !jax_is_array(value) ? py_call(jax.numpy, "asarray", "(OO)", value, dtype)
                                       : value;
}

static py_object *constants_of(const struct interpreter *state, py_object *closed) {
  py_object *constants = py_list();
  PY_EACH (constant, py_optional(closed, "consts")) {
    bool may_be_spread =
        state->call->program->has_many_devices && py_optional(constant, "sharding");
    py_append(constants,
              may_be_spread ? replay_on_one_device(constant, NULL, AGENT_ROLE_NONE) : constant);
  }
  return constants;
}

static py_object *values_of(py_object *values, py_object *atoms) {
  py_object *list = py_list();
  PY_EACH (atom, atoms) {
    py_append(list,
              py_type(atom) == jax.literal_type ? value_of_literal(atom) : py_lookup(values, atom));
  }
  return list;
}

static void assign(const struct interpreter *state, py_object *values, py_object *variables,
                   py_object *results) {
  PY_EACH (variable, variables) {
    py_store(values, variable, py_at(results, variable_index));
    if (state->call->may_have_bad_loss && dataflow_is_loss(variable))
      check_loss(state, py_at(results, variable_index));
  }
}

static void run_equation(struct interpreter state, py_object *values, py_object *equation,
                         py_object **steep) {
  if (clock_ns(CLOCK_MONOTONIC) > state.deadline_ns)
    jax_refuse("that took too long");
  py_object *operands = values_of(values, py_get(equation, "invars"));
  state.place = place_inside(state.place, py_get(equation, "source_info"));
  py_object *results = equation_body(equation) ? control_flow_run(state, equation, operands)
                                               : run_primitive(&state, equation, operands, steep);
  assign(&state, values, py_get(equation, "outvars"), results);
}

py_object *interpret(struct interpreter state, py_object *closed, py_object *operands) {
  py_object *jaxpr = jaxpr_open(closed), *values = py_build("{}"), *steep = NULL;
  py_object *last_uses = py_call(jax.core, "last_used", "(O)", jaxpr);
  assign(&state, values, py_get(jaxpr, "constvars"), constants_of(&state, closed));
  assign(&state, values, py_get(jaxpr, "invars"), operands);
  PY_EACH (equation, py_get(jaxpr, "eqns")) {
    size_t mark = py_mark();
    run_equation(state, values, equation, &steep);
    py_call(jax.core, "clean_up_dead_vars", "(OOO)", equation, values, last_uses);
    py_unwind(mark);
  }
  return values_of(values, py_get(jaxpr, "outvars"));
}
