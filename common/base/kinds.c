#include "common/base/kinds.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define F32_LARGEST_BITS 0x7f7fffffU

const struct dtype_info dtype_table[DTYPE_COUNT] = {
    [DTYPE_OTHER] = {.name = "other"},
    [DTYPE_F16] = {"float16", "<f2", 2, 1, DTYPE_F16, 65504, 10, 15, 0x7c00, true},
    [DTYPE_BF16] = {"bfloat16", NULL, 2, 1, DTYPE_BF16, 0x1.fep127, 7, 127, 0x7f80, true},
    [DTYPE_F32] = {"float32", "<f4", 4, 1, DTYPE_F32, FLT_MAX, 23, 127, 0x7f800000, true},
    [DTYPE_F64] = {"float64", "<f8", 8, 1, DTYPE_F64, DBL_MAX, 52, 0, 0x7ff0000000000000, true},
    [DTYPE_COMPLEX32] = {"complex32", NULL, 4, 2, DTYPE_F16, .largest = 65504},
    [DTYPE_COMPLEX64] = {"complex64", "<c8", 8, 2, DTYPE_F32, .largest = FLT_MAX},
    [DTYPE_COMPLEX128] = {"complex128", "<c16", 16, 2, DTYPE_F64, .largest = DBL_MAX},
    [DTYPE_F8_E5M2] = {"float8_e5m2", NULL, 1, 1, DTYPE_F8_E5M2, 57344, 2, 15, 0x7c, true},
    [DTYPE_F8_E4M3FN] = {"float8_e4m3fn", NULL, 1, 1, DTYPE_F8_E4M3FN, 448, 3, 7, 0x7f, false},
    [DTYPE_F8_E5M2FNUZ] = {"float8_e5m2fnuz", NULL, 1, 1, DTYPE_F8_E5M2FNUZ, 57344, 2, 16, 0x80,
                           false},
    [DTYPE_F8_E4M3FNUZ] = {"float8_e4m3fnuz", NULL, 1, 1, DTYPE_F8_E4M3FNUZ, 240, 3, 8, 0x80,
                           false},
    [DTYPE_BOOL] = {"bool", "|b1", .size = 1},
    [DTYPE_U8] = {"uint8", "|u1", .size = 1},
    [DTYPE_I8] = {"int8", "|i1", .size = 1},
    [DTYPE_I16] = {"int16", "<i2", .size = 2},
    [DTYPE_I32] = {"int32", "<i4", .size = 4},
    [DTYPE_I64] = {"int64", "<i8", .size = 8},
    [DTYPE_CONTAINER] = {.name = "container"},
};

static uint32_t narrow_float64(uint64_t magnitude) {
  int exponent = (int)(magnitude >> 52) - 1023 + 127;
  uint32_t mantissa = (magnitude >> 29) & 0x7fffff;
  if (exponent >= 255)
    return F32_LARGEST_BITS;
  if (exponent > 0)
    return (uint32_t)exponent << 23 | mantissa;
  return exponent > -24 ? (mantissa | 0x800000) >> (1 - exponent) : 0;
}

uint32_t dtype_float32_bits(enum dtype dtype, uint64_t magnitude) {
  if (dtype == DTYPE_F64)
    return narrow_float64(magnitude);
  const struct dtype_info *info = dtype_info(dtype);
  uint32_t aligned = (uint32_t)magnitude << (23 - info->mantissa_bits);
  if (info->bias == 127 || !aligned)
    return aligned;
  uint32_t rebias = 127 - info->bias;
  if (aligned >> 23)
    return aligned + (rebias << 23);
  /* A subnormal of the narrow type is a normal float32. */
  uint32_t shift = __builtin_clz(aligned) - 8;
  return (aligned << shift) + ((rebias - shift) << 23);
}

static double read_integer(enum dtype dtype, uint64_t bits) {
  switch (dtype) {
  case DTYPE_I8:
    return (int8_t)bits;
  case DTYPE_I16:
    return (int16_t)bits;
  case DTYPE_I32:
    return (int32_t)bits;
  default:
    return (double)(int64_t)bits;
  }
}

double dtype_read(enum dtype dtype, const void *element) {
  const struct dtype_info *info = dtype_info(dtype);
  if (info->parts == 2)
    info = dtype_info(dtype = info->part_type);
  uint64_t bits = 0;
  memcpy(&bits, element, info->size);
  if (!info->parts || !info->size)
    return read_integer(dtype, bits);
  if (dtype == DTYPE_F64) {
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    return wide;
  }
  uint64_t sign = (uint64_t)1 << (8 * info->size - 1), magnitude = bits & ~sign;
  if (info->has_inf && magnitude == info->first_bad)
    return bits & sign ? -INFINITY : INFINITY;
  if (magnitude >= info->first_bad || bits == info->first_bad)
    return NAN;
  uint32_t single_bits = dtype_float32_bits(dtype, magnitude);
  float single;
  memcpy(&single, &single_bits, sizeof single);
  return bits & sign ? -single : single;
}

enum value_class value_class_of(double number) {
  if (isnan(number))
    return VALUE_NAN;
  if (isinf(number))
    return signbit(number) ? VALUE_NEG_INF : VALUE_POS_INF;
  return 0;
}

const char *phase_name(enum phase phase) {
  static const char *const names[] = {"input", "forward", "backward", "optimizer"};
  return names[phase % PHASE_COUNT];
}

const char *device_type_name(enum device_type type) {
  return type == DEVICE_CPU ? "CPU" : type == DEVICE_CUDA ? "GPU" : "OTHER";
}
