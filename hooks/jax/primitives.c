#include "hooks/jax/primitives.h"

#include <string.h>

#define FAMILY(name) AGENT_FAMILY_##name
#define EACH AGENT_OP_ELEMENTWISE

static const struct {
  const char *names;
  enum agent_family family;
  uint32_t traits;
} table[] = {
    {"add add_any", FAMILY(ADD), EACH},
    {"sub", FAMILY(SUB), EACH},
    {"mul", FAMILY(MUL), EACH},
    {"div rem", FAMILY(DIV), EACH},
    {"log", FAMILY(LOG), EACH},
    {"log1p", FAMILY(LOG1P), EACH},
    {"exp exp2 expm1 sinh cosh", FAMILY(EXP), EACH},
    {"sqrt", FAMILY(SQRT), EACH},
    {"rsqrt", FAMILY(RSQRT), EACH},
    {"pow integer_pow", FAMILY(POW), EACH},
    {"square", FAMILY(SQUARE), EACH},
    {"acos asin atanh", FAMILY(INVERSE_TRIG), EACH},
    {"convert_element_type reduce_precision", FAMILY(CAST), EACH},
    {"dot_general conv_general_dilated ragged_dot_general", FAMILY(MATMUL), AGENT_OP_IN_MODEL},
    {"reduce_sum cumsum reduce_window_sum", FAMILY(SUM), 0},
    {"gather", FAMILY(LOOKUP), 0},
    {"neg abs sign max min clamp select_n tanh logistic erf erfc erf_inv sin cos tan atan atan2 "
     "acosh asinh lgamma digamma cbrt floor ceil round nextafter",
     FAMILY(OTHER), EACH},
    {"broadcast_in_dim reshape transpose squeeze slice dynamic_slice dynamic_update_slice pad "
     "concatenate rev split copy",
     FAMILY(OTHER), AGENT_OP_SELECTS},
    {"argmax argmin top_k sort", FAMILY(OTHER), AGENT_OP_DECIDES},
    {"is_finite", FAMILY(OTHER), AGENT_OP_TESTS},
};

const char *primitive_name(py_object *equation) {
  return py_text(py_get(equation, "primitive.name"));
}

struct agent_op_type primitive_type(const char *name) {
  for (size_t i = 0; i < ARRAY_LENGTH(table); i++)
    if (has_word(table[i].names, name))
      return (struct agent_op_type){agent_name_of(name), table[i].family, table[i].traits};
  return (struct agent_op_type){.name = agent_name_of(name)};
}

const char *primitive_parameters(py_object *equation) {
  py_object *parameters = py_get(equation, "params"), *str = py_get(py_import("builtins"), "str");
  return py_length(parameters) ? py_text(py_call_with(py_import("json"), "dumps", "((O){sO})",
                                                      parameters, "default", str))
                               : NULL;
}

bool primitive_only_places(const char *name) {
  return has_word("sharding_constraint layout_constraint reshard mesh_cast device_put pvary "
                  "optimization_barrier name stop_gradient",
                  name);
}

py_object *equation_body(py_object *equation) {
  static const char *const keys[] = {"jaxpr", "call_jaxpr", "fun_jaxpr", "body_jaxpr", "branches"};
  if (!has_word("jit pjit closed_call core_call remat2 checkpoint custom_jvp_call custom_vjp_call "
                "custom_vjp_call_jaxpr scan while cond shard_map",
                primitive_name(equation)))
    return NULL;
  py_object *parameters = py_get(equation, "params"), *body = NULL;
  for (size_t i = 0; parameters && !body && i < ARRAY_LENGTH(keys); i++)
    body = py.PyDict_GetItemString(parameters, keys[i]);
  return body;
}

py_object *jaxpr_open(py_object *jaxpr) {
  py_object *inner = py_optional(jaxpr, "jaxpr");
  return inner ? inner : jaxpr;
}

bool has_side_effects(py_object *owner) {
  PY_EACH (effect, py_get(owner, "effects")) {
    if (strcmp(py_class_name(effect), "NamedAxisEffect") != 0)
      return true;
  }
  return false;
}
