#include "hooks/jax/dataflow.h"

#include "hooks/jax/places.h"
#include "hooks/jax/primitives.h"

#include <string.h>

/* A program that traces without end loses its old marks. */
#define MAX_MARKS 200000

/* A jaxpr's variables: True for a loss, False for a weight. */
static py_object *marks;

/* What is known of a variable. It is kept in Python's containers, as an int. */
union fact {
  struct {
    int32_t base;
    uint16_t steps, sources;
  };
  long number;
};

static const union fact nothing = {.base = -1};

void dataflow_mark(py_object *tracer, bool is_loss) {
  py_object *variable = tracer;
  while (jax_is_tracer(variable)) {
    py_object *inner = py_optional(variable, "val");
    py_object *older = inner ? NULL : py_optional(variable, "_trace.frame.tracer_to_var");
    variable = older ? py_call(older, "get", "(k)", (unsigned long)variable) : inner;
  }
  if (!variable || strcmp(py_class_name(variable), "Var") != 0)
    return;
  if (!marks || py_length(marks) > MAX_MARKS) {
    py.Py_DecRef(marks);
    marks = py.PyDict_New();
  }
  py_store(marks, variable, py_boolean(is_loss));
}

static py_object *mark_of(py_object *variable) {
  return marks && variable ? py.PyDict_GetItem(marks, variable) : NULL;
}

bool dataflow_is_loss(py_object *variable) {
  return py_is_true(mark_of(variable));
}

static union fact fact_in(py_object *number) {
  return number ? (union fact){.number = py_integer(number)} : nothing;
}

static py_object *facts_of(py_object *known, py_object *variables) {
  py_object *facts = py_list();
  PY_EACH (variable, variables) {
    py_object *number =
        py_type(variable) == jax.literal_type ? NULL : py.PyDict_GetItem(known, variable);
    py_append(facts, number ? number : py_build("l", nothing.number));
  }
  return facts;
}

static void learn(struct program *program, py_object *known, py_object *variable, union fact fact) {
  if (dataflow_is_loss(variable)) {
    fact.sources |= FROM_LOSS | IS_LOSS;
  } else if (mark_of(variable) && fact.base >= 0) {
    program->inputs[fact.base].is_differentiated = true;
    program->knows_weights = true;
  }
  py_store(known, variable, py_build("l", fact.number));
}

/* In `p - lr * (g + decay * p)` and `b * m + (1 - b) * g`, the old value is the nearest argument.
 */
static union fact through_primitive(py_object *equation, py_object *operands, bool is_backward) {
  const char *name = primitive_name(equation);
  bool reshapes = has_word("reshape squeeze broadcast_in_dim", name);
  bool keeps = reshapes || primitive_only_places(name) ||
               has_word("convert_element_type copy psum psum_invariant", name);
  bool updates = keeps || has_word("add add_any sub mul div select_n max min clamp", name);
  py_object *variables = py_get(equation, "invars");
  py_object *shape = py_optional(py_at(py_get(equation, "outvars"), 0), "aval.shape");
  union fact result = nothing;
  for (ssize_t i = 0; py_at(operands, i); i++) {
    union fact operand = fact_in(py_at(operands, i));
    result.sources |= operand.sources & ~(keeps ? 0 : IS_LOSS);
    if (updates && !is_backward && operand.base >= 0 &&
        (result.base < 0 || operand.steps + !keeps < result.steps) &&
        (reshapes || py_equal(shape, py_optional(py_at(variables, i), "aval.shape")))) {
      result.base = operand.base;
      result.steps = operand.steps + !keeps;
    }
  }
  result.sources |= (is_backward ? FROM_GRADIENT : 0) |
                    (primitive_type(name).family == AGENT_FAMILY_MATMUL ? FROM_PRODUCT : 0);
  return result;
}

static py_object *walk(struct program *program, py_object *jaxpr, py_object *operands,
                       bool is_backward);

static py_object *either(py_object *first, py_object *second) {
  py_object *facts = py_list();
  for (ssize_t i = 0; py_at(second, i); i++) {
    union fact a = fact_in(py_at(first, i)), b = fact_in(py_at(second, i));
    union fact merged = a.base >= 0 && (b.base < 0 || a.steps > b.steps) ? a : b;
    merged.sources = a.sources | b.sources;
    py_append(facts, py_build("l", merged.number));
  }
  return facts;
}

static void walk_equation(struct program *program, py_object *known, py_object *equation,
                          bool is_backward) {
  py_object *operands = facts_of(known, py_get(equation, "invars"));
  py_object *body = equation_body(equation), *results = NULL;
  is_backward |= is_transposed(py_get(equation, "source_info.name_stack"));
  program->takes_gradients |= is_backward;
  program->equation_count++;
  PY_EACH (branch, !body || py_is(body, PY_TUPLE) ? body : py_build("(O)", body)) {
    results = either(results, walk(program, jaxpr_open(branch), operands, is_backward));
  }
  union fact all = body ? nothing : through_primitive(equation, operands, is_backward);
  PY_EACH (variable, py_get(equation, "outvars")) {
    learn(program, known, variable, body ? fact_in(py_at(results, variable_index)) : all);
  }
}

/* A body's arguments are the last operands of its equation. */
static py_object *walk(struct program *program, py_object *jaxpr, py_object *operands,
                       bool is_backward) {
  py_object *known = py_build("{}"), *variables = py_get(jaxpr, "invars");
  ssize_t skipped = py_length(operands) - py_length(variables);
  PY_EACH (variable, variables) {
    learn(program, known, variable, fact_in(py_at(operands, skipped + variable_index)));
  }
  PY_EACH (equation, py_get(jaxpr, "eqns")) {
    size_t mark = py_mark();
    walk_equation(program, known, equation, is_backward);
    py_unwind(mark);
  }
  return facts_of(known, py_get(jaxpr, "outvars"));
}

/* Failing the loss itself, a mean of it over the devices or, in Keras, over the epoch so far. */
static int worth_as_loss(const struct port *port) {
  if (!(port->sources & FROM_LOSS) || port->sources & FROM_GRADIENT ||
      !dtype_info(port->dtype)->parts)
    return 0;
  return port->sources & IS_LOSS                     ? 3
         : strstr(agent_text_of(port->name), "loss") ? 2
                                                     : port->base < 0;
}

static bool have_same_shape(const struct port *a, const struct port *b) {
  return a->rank == b->rank && !memcmp(a->shape, b->shape, a->rank * sizeof *a->shape);
}

void dataflow_study(struct program *program, py_object *jaxpr) {
  py_object *arguments = py_list();
  for (uint32_t i = 0; i < program->input_count; i++)
    py_append(arguments, py_build("l", (union fact){.base = (int32_t)i}.number));
  py_object *results = walk(program, jaxpr, arguments, false);
  int best = 0;
  program->loss = -1;
  for (uint32_t i = 0; i < program->output_count && !py.PyErr_Occurred(); i++) {
    struct port *port = &program->outputs[i];
    union fact fact = fact_in(py_at(results, i));
    port->sources = fact.sources;
    port->steps = fact.steps;
    port->base =
        fact.base >= 0 && have_same_shape(port, &program->inputs[fact.base]) ? fact.base : -1;
    if (worth_as_loss(port) > best) {
      best = worth_as_loss(port);
      program->loss = (int32_t)i;
    }
    if (port->base >= 0 && program->inputs[port->base].name)
      port->name = program->inputs[port->base].name;
  }
}
