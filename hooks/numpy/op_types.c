#include "hooks/numpy/op_types.h"

#include "hooks/kit/calls.h"

#include <string.h>

#define FAMILY(name) AGENT_FAMILY_##name

static const struct {
  const char *names;
  enum agent_family family;
  uint32_t traits;
} table[] = {
    {"add", FAMILY(ADD), AGENT_OP_ELEMENTWISE},
    {"subtract", FAMILY(SUB), AGENT_OP_ELEMENTWISE},
    {"multiply", FAMILY(MUL), AGENT_OP_ELEMENTWISE},
    {"divide true_divide floor_divide remainder fmod", FAMILY(DIV), AGENT_OP_ELEMENTWISE},
    {"power float_power", FAMILY(POW), AGENT_OP_ELEMENTWISE},
    {"reciprocal", FAMILY(RECIPROCAL), 0},
    {"log log2 log10", FAMILY(LOG), 0},
    {"log1p", FAMILY(LOG1P), 0},
    {"exp exp2 expm1 sinh cosh", FAMILY(EXP), 0},
    {"sqrt", FAMILY(SQRT), 0},
    {"square", FAMILY(SQUARE), 0},
    {"arccos arcsin arctanh", FAMILY(INVERSE_TRIG), 0},
    {"astype array", FAMILY(CAST), AGENT_OP_ELEMENTWISE},
    {"matmul dot einsum", FAMILY(MATMUL), 0},
    {"isnan isinf isfinite", FAMILY(OTHER), AGENT_OP_TESTS},
    {"where copy", FAMILY(OTHER), AGENT_OP_ELEMENTWISE | AGENT_OP_SELECTS},
    {"concatenate take index assign", FAMILY(OTHER), AGENT_OP_SELECTS},
};

struct agent_op_type numpy_op_type(const char *name, py_object *self, size_t *operand_count) {
  char reduction[128];
  struct agent_op_type type = {0};
  if (!name) {
    name = py_text(py_get(self, "__name__"));
    *operand_count = (size_t)py_integer(py_get(self, "nin"));
    type.traits = py_get(self, "signature") == py.none ? AGENT_OP_ELEMENTWISE : 0;
  } else if (*name == '.') {
    struct text text = TEXT_OVER(reduction);
    text_addf(&text, "%s%s", py_text(py_get(self, "__name__")), name);
    name = strcmp(reduction, "add.reduce") != 0 ? reduction : "sum";
    *operand_count = 1;
  }
  py_forgive();
  type.name = agent_name_of(name);
  for (size_t i = 0; i < ARRAY_LENGTH(table); i++) {
    if (has_word(table[i].names, name)) {
      type.family = table[i].family;
      type.traits |= table[i].traits;
    }
  }
  return type;
}
