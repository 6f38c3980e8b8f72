#ifndef HOOKS_FPTRAP_OPCODES_H
#define HOOKS_FPTRAP_OPCODES_H

#include <stdbool.h>
#include <stdint.h>

/* Whether an x86-64 instruction that has trapped can make a non-finite value. Comparisons, minima,
 * maxima and conversions to integers trap on a NaN that they are given, and make none. */
bool opcode_makes_values(const uint8_t *code);

#endif
