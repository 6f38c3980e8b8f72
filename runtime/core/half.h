/* Conversions between float32 and the 16-bit floats, rounding to nearest even. They have no
 * branches that would keep a loop from vectorising. */
#ifndef RUNTIME_CORE_HALF_H
#define RUNTIME_CORE_HALF_H

#include "runtime/core/inlined.h"

#include <stdint.h>
#include <string.h>

INLINED uint32_t bits_of_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

INLINED float float_of_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

INLINED uint32_t shift_to_nearest_even(uint32_t bits, int shift) {
  return (bits + (1u << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

INLINED float float_of_bfloat16(uint16_t half) {
  return float_of_bits((uint32_t)half << 16);
}

INLINED uint16_t bfloat16_of_float(float value) {
  uint32_t bits = bits_of_float(value);
  return value != value ? (bits >> 16) | 0x40 : shift_to_nearest_even(bits, 16);
}

#define FLOAT16_REBIAS ((127u - 15u) << 23)

INLINED float float_of_float16(uint16_t half) {
  uint32_t magnitude = half & 0x7fffu;
  uint32_t subnormal = bits_of_float((float)(int32_t)magnitude * 0x1p-24f);
  uint32_t normal = (magnitude << 13) + FLOAT16_REBIAS;
  uint32_t non_finite = (magnitude << 13) | 0x7f800000u;
  uint32_t bits = magnitude < 0x400 ? subnormal : magnitude < 0x7c00 ? normal : non_finite;
  return float_of_bits(bits | (half & 0x8000u) << 16);
}

INLINED uint16_t float16_of_float(float value) {
  uint32_t magnitude = bits_of_float(value) & 0x7fffffffu;
  /* Floats just above 0.5 are as far apart as float16 subnormals, so adding it does the rounding.
   */
  uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + 0.5f) - bits_of_float(0.5f);
  uint32_t normal = shift_to_nearest_even(magnitude - FLOAT16_REBIAS, 13);
  uint32_t non_finite = value != value ? 0x7e00 : 0x7c00;
  uint32_t bits = magnitude < bits_of_float(0x1p-14f)  ? subnormal
                  : magnitude < bits_of_float(0x1p16f) ? normal
                                                       : non_finite;
  return bits | (bits_of_float(value) >> 16 & 0x8000u);
}

#endif
