#include "hooks/runtime/op_types.h"

#include "common/base/text.h"

#include <stdatomic.h>
#include <string.h>

static const struct {
  const char *name;
  enum agent_family family;
} families[] = {
    {"add", AGENT_FAMILY_ADD},
    {"sub", AGENT_FAMILY_SUB},
    {"mul", AGENT_FAMILY_MUL},
    {"div", AGENT_FAMILY_DIV},
    {"reciprocal", AGENT_FAMILY_RECIPROCAL},
    {"log", AGENT_FAMILY_LOG},
    {"log1p", AGENT_FAMILY_LOG1P},
    {"exp", AGENT_FAMILY_EXP},
    {"sqrt", AGENT_FAMILY_SQRT},
    {"rsqrt", AGENT_FAMILY_RSQRT},
    {"pow", AGENT_FAMILY_POW},
    {"square", AGENT_FAMILY_SQUARE},
    {"cast", AGENT_FAMILY_CAST},
    {"matmul", AGENT_FAMILY_MATMUL},
    {"conv2d", AGENT_FAMILY_MATMUL},
    {"sum", AGENT_FAMILY_SUM},
    {"mean", AGENT_FAMILY_MEAN},
    {"layer_norm", AGENT_FAMILY_NORMALIZE},
    {"softmax", AGENT_FAMILY_SOFTMAX},
    {"log_softmax", AGENT_FAMILY_SOFTMAX},
    {"cross_entropy", AGENT_FAMILY_CROSS_ENTROPY},
    {"sgd_update", AGENT_FAMILY_UPDATE},
    {"adamw_update", AGENT_FAMILY_ADAPTIVE_UPDATE},
};

static enum agent_family family_of(const char *name) {
  for (size_t i = 0; i < ARRAY_LENGTH(families); i++) {
    if (!starts_with(name, families[i].name))
      continue;
    const char *rest = name + strlen(families[i].name);
    if (!*rest || !strcmp(rest, "_scalar"))
      return families[i].family;
  }
  return AGENT_FAMILY_OTHER;
}

void runtime_op_type(const tfc_op_info *op, struct agent_op_type *type) {
  /* The name in the high half and the family in the low, so that one load gives both. */
  static _Atomic uint64_t known[TFC_MAX_OPS];
  uint64_t packed = atomic_load_explicit(&known[op->index], memory_order_relaxed);
  if (!packed)
    known[op->index] = packed = (uint64_t)agent_name_of(op->name) << 32 | family_of(op->name);
  *type = (struct agent_op_type){.name = packed >> 32,
                                 .family = (uint32_t)packed,
                                 .traits =
                                     (op->traits & TFC_OP_ELEMENTWISE ? AGENT_OP_ELEMENTWISE : 0) |
                                     (op->traits & TFC_OP_SELECTS ? AGENT_OP_SELECTS : 0)};
}
