#include "hooks/jax/control_flow.h"

#include "common/base/system.h"
#include "hooks/jax/primitives.h"

#include <limits.h>
#include <string.h>

/* From this many on, an iteration is run compiled, and op by op only if it makes something bad. */
#define ITERATIONS_WORTH_COMPILING 8
#define MAX_LINKED_ROWS 8

static py_object *parameter(py_object *equation, const char *name) {
  return py_lookup(py_get(equation, "params"), py_build("s", name));
}

static py_object *joined(py_object *first, py_object *second) {
  py_object *list = py_slice(first, 0, SSIZE_MAX);
  py_extend(list, second);
  return list;
}

static bool is_finite(py_object *value) {
  struct views views = {0};
  views_add(&views, value, NULL, 0);
  bool result = !views.count || agent_is_finite(views_finish(&views));
  views_free(&views);
  return result;
}

static long choice_in(py_object *value) {
  if (jax_is_tracer(value))
    jax_refuse("its devices take different branches");
  return py_integer(py_call(py_call(jax.numpy, "asarray", "(O)", value), "item", "()"));
}

/* ---- Loops ---- */

struct loop {
  struct interpreter state;
  const char *name;
  py_object *body, *compiled;
  long most_bad; /* of the results of one iteration so far */
};

static void compile_body(struct loop *loop) {
  if (!loop->state.call->program->has_many_devices && !has_side_effects(loop->body))
    loop->compiled =
        py_call(jax.api, "jit", "(O)", py_call(jax.core, "jaxpr_as_fun", "(O)", loop->body));
}

static py_object *iterate(struct loop *loop, long number, py_object *operands) {
  if (clock_ns(CLOCK_MONOTONIC) > loop->state.deadline_ns)
    return jax_refuse("that took too long");
  py_object *results = py_apply(loop->compiled, py_tuple(operands), NULL);
  long bad = 0;
  PY_EACH (result, results) {
    bad += !is_finite(result);
  }
  if (results && bad <= loop->most_bad) {
    struct agent_op_type type = {agent_name_of(loop->name), .traits = AGENT_OP_STANDS_IN};
    if (bad)
      interpreter_report(&loop->state, type, operands, results, AGENT_VIEW_MEANT);
    return results;
  }
  loop->most_bad = bad;
  char note[64];
  struct text text = TEXT_OVER(note);
  struct interpreter inside = loop->state;
  text_addf(&text, "in iteration %ld of a %s", number, loop->name);
  inside.note = inside.note ? inside.note : note;
  return interpret(inside, loop->body, operands);
}

/* Replaces the list's items, so that the temporaries of an iteration can be let go. */
static void carry_over(py_object *carry, py_object *results) {
  for (ssize_t i = 0; i < py_length(carry); i++)
    py_store(carry, py_build("n", i), py_at(results, i));
}

/* Under vmap a loop goes on while any element does, and the others keep their values. */
static py_object *where_going_on(const struct interpreter *state, py_object *answer,
                                 py_object *results, py_object *carry) {
  py_object *chosen = py_list(), *numpy = py_import("jax.numpy");
  PY_EACH (result, results) {
    py_object *old = py_at(carry, result_index), *shape = py_tuple(py_get(answer, "shape"));
    while (py_length(shape) < py_length(py_optional(result, "shape")))
      shape = py_call(shape, "__add__", "((i))", 1);
    py_object *mask = py_call(answer, "reshape", "(O)", shape);
    py_append(chosen, py_call(numpy, "where", "(OOO)", mask, result, old));
    interpreter_link(state, py_build("(OO)", result, old), py_at(chosen, result_index));
  }
  return chosen;
}

static py_object *run_while(struct interpreter state, py_object *equation, py_object *operands) {
  struct loop loop = {state, "while loop", .body = equation_body(equation)};
  long test_end = py_integer(parameter(equation, "cond_nconsts"));
  long body_end = test_end + py_integer(parameter(equation, "body_nconsts"));
  py_object *carry = py_slice(operands, body_end, SSIZE_MAX),
            *test = parameter(equation, "cond_jaxpr");
  for (long number = 0, goes_on = 1; goes_on && !py.PyErr_Occurred(); number++) {
    if (number == ITERATIONS_WORTH_COMPILING)
      compile_body(&loop);
    size_t mark = py_mark();
    py_object *answer =
        py_at(interpret(state, test, joined(py_slice(operands, 0, test_end), carry)), 0);
    bool is_batched = py_length(py_optional(answer, "shape"));
    goes_on = choice_in(is_batched ? py_call(answer, "any", "()") : answer);
    if (goes_on) {
      py_object *results =
          iterate(&loop, number, joined(py_slice(operands, test_end, body_end), carry));
      carry_over(carry, is_batched ? where_going_on(&state, answer, results, carry) : results);
    }
    py_unwind(mark);
  }
  return carry;
}

static py_object *row_of(const struct interpreter *state, py_object *array, long index) {
  py_object *row = py_call(py_get(jax.api, "lax"), "dynamic_index_in_dim", "(OliO)", array, index,
                           0, py_boolean(false));
  if (!is_finite(row))
    interpreter_link(state, py_build("(O)", array), row);
  return row;
}

/* NumPy needs no compiling for each number of rows. */
static py_object *stack_rows(const struct interpreter *state, py_object *rows, py_object *variable,
                             bool is_reversed) {
  py_object *bad_rows = py_list(), *aval = py_get(variable, "aval");
  PY_EACH (row, rows) {
    if (py_length(bad_rows) < MAX_LINKED_ROWS && !is_finite(row))
      py_append(bad_rows, row);
  }
  if (is_reversed)
    py_call(rows, "reverse", "()");
  py_object *numpy = py_import("jax.numpy"), *stack;
  if (!py_length(rows))
    stack = py_call(numpy, "zeros", "(OO)", py_get(aval, "shape"), py_get(aval, "dtype"));
  else if (state->is_mapped || !dtype_of_numpy(py_get(aval, "dtype")))
    stack = py_call(numpy, "stack", "(O)", rows);
  else
    stack = py_call(jax.api, "device_put", "(O)",
                    py_call(jax.numpy, "asarray", "(OO)", rows, py_get(aval, "dtype")));
  interpreter_link(state, bad_rows, stack);
  return stack;
}

static py_object *run_scan(struct interpreter state, py_object *equation, py_object *operands) {
  struct loop loop = {state, "scan", .body = equation_body(equation)};
  long start = py_integer(parameter(equation, "num_consts"));
  long carried = py_integer(parameter(equation, "num_carry"));
  long length = py_integer(parameter(equation, "length"));
  bool is_reversed = py_is_true(parameter(equation, "reverse"));
  py_object *carry = py_slice(operands, start, start + carried), *columns = py_list();
  py_object *stacked = py_slice(py_get(equation, "outvars"), carried, SSIZE_MAX);
  for (ssize_t i = 0; i < py_length(stacked); i++)
    py_append(columns, py_list());
  if (length >= ITERATIONS_WORTH_COMPILING)
    compile_body(&loop);
  for (long done = 0; done < length && !py.PyErr_Occurred(); done++) {
    size_t mark = py_mark();
    long index = is_reversed ? length - 1 - done : done;
    py_object *arguments = joined(py_slice(operands, 0, start), carry);
    for (ssize_t i = start + carried; py_at(operands, i); i++)
      py_append(arguments, row_of(&state, py_at(operands, i), index));
    py_object *results = iterate(&loop, index, arguments);
    carry_over(carry, results);
    for (ssize_t i = 0; py_at(columns, i); i++)
      py_append(py_at(columns, i), py_at(results, carried + i));
    py_unwind(mark);
  }
  PY_EACH (rows, columns) {
    py_append(carry, stack_rows(&state, rows, py_at(stacked, rows_index), is_reversed));
  }
  return carry;
}

/* ---- shard_map, as a vmap over each axis of its mesh. That needs no other device or process. ----
 */

struct mapping {
  struct interpreter state;
  py_object *equation, *operands, *axes;
  py_object *inner_results; /* a list that the innermost level fills */
  ssize_t level;
};

/* The dimension that a PartitionSpec spreads over `axis`, or -1. */
static long dimension_along(py_object *spec, py_object *axis) {
  PY_EACH (entry, spec) {
    if (py_equal(entry, axis) ||
        (py_is(entry, PY_TUPLE) && py.PySequence_Contains(entry, axis) > 0))
      return entry_index;
  }
  return -1;
}

static py_object *map_level(struct mapping mapping, py_object *values);

static py_object *enter_level(py_object *self, py_object *values) {
  size_t mark = py_mark();
  py_object *results = py_keep(map_level(*(struct mapping *)py_closure_context(self), values));
  py_unwind(mark);
  return results;
}

static py_object *run_mapped_body(const struct mapping *mapping, py_object *values) {
  PY_EACH (value, values) {
    py_object *whole = py_at(mapping->operands, value_index);
    if (array_under_tracers(value) != whole)
      interpreter_link(&mapping->state, py_build("(O)", whole), value);
  }
  py_object *results = interpret(mapping->state, equation_body(mapping->equation), values);
  PY_EACH (result, results) {
    py_append(mapping->inner_results, array_under_tracers(result));
  }
  return py.PyErr_Occurred() ? NULL : results;
}

static py_object *map_level(struct mapping mapping, py_object *values) {
  static struct py_method method = {"shard_map", enter_level, PY_METHOD_VARARGS, NULL};
  py_object *axis = py_at(mapping.axes, mapping.level++), *numpy = py_import("jax.numpy");
  if (!axis)
    return run_mapped_body(&mapping, values);
  py_object *size = py_lookup(py_get(parameter(mapping.equation, "mesh"), "shape"), axis);
  py_object *parts = py_list(), *in_axes = py_list(), *results = py_list();
  PY_EACH (value, values) {
    long at = dimension_along(py_at(parameter(mapping.equation, "in_specs"), value_index), axis);
    py_append(in_axes, at < 0 ? py.none : py_build("i", 0));
    py_append(parts, at < 0 ? value
                            : py_call(numpy, "stack", "(O)",
                                      py_call(numpy, "split", "(OOl)", value, size, at)));
  }
  py_object *mapped = py_call_with(jax.api, "vmap", "((OO){sOsO})", py_closure(&method, &mapping),
                                   py_tuple(in_axes), "axis_name", axis, "axis_size", size);
  PY_EACH (stack, py_apply(mapped, py_tuple(parts), NULL)) {
    long at = dimension_along(py_at(parameter(mapping.equation, "out_specs"), stack_index), axis);
    py_append(results, at < 0 ? py_lookup(stack, py_build("i", 0))
                              : py_call(numpy, "concatenate", "(Ol)", py_tuple(stack), at));
  }
  return py.PyErr_Occurred() ? NULL : results;
}

static py_object *run_shard_map(struct interpreter state, py_object *equation,
                                py_object *operands) {
  struct mapping mapping = {state, equation, operands, py_list(), py_list(), 0};
  py_object *manual = py_call(py_get(equation, "params"), "get", "(sO)", "manual_axes",
                              py_get(parameter(equation, "mesh"), "axis_names"));
  PY_EACH (axis, py_get(parameter(equation, "mesh"), "axis_names")) {
    if (py.PySequence_Contains(manual, axis) > 0)
      py_append(mapping.axes, axis);
  }
  mapping.state.is_mapped = true;
  py_object *results = map_level(mapping, operands);
  PY_EACH (result, results) {
    interpreter_link(&state, py_build("(O)", py_at(mapping.inner_results, result_index)), result);
  }
  return results;
}

py_object *control_flow_run(struct interpreter state, py_object *equation, py_object *operands) {
  const char *name = primitive_name(equation);
  py_object *body = equation_body(equation);
  if (!strcmp(name, "scan"))
    return run_scan(state, equation, operands);
  if (!strcmp(name, "while"))
    return run_while(state, equation, operands);
  if (!strcmp(name, "shard_map"))
    return run_shard_map(state, equation, operands);
  if (!strcmp(name, "cond"))
    return interpret(state, py_at(body, choice_in(py_at(operands, 0))),
                     py_slice(operands, 1, SSIZE_MAX));
  return interpret(state, body, operands);
}
