#include "runtime/core/op_table.h"

_Static_assert(OP_COUNT <= TFC_MAX_OPS, "observers size their tables by TFC_MAX_OPS");

#define OP_INFO(name, traits) {#name, OP_##name, traits},
const tfc_op_info op_table[OP_COUNT] = {ALL_OPS(OP_INFO)};
