/* Without its sign, a floating-point number's bits order as integers do: finite < Inf < NaN. So
 * one integer maximum tells whether all is finite and gives the absolute maximum too, and it
 * raises no floating-point exception. */
#include "agent/tensor/kernels.h"

#include <string.h>

#define DEFINE_PLAIN_MAX(name, type, mask)                                                         \
  ALWAYS_INLINE uint64_t name(const char *numbers, size_t count) {                                 \
    type most = 0, bits;                                                                           \
    for (size_t i = 0; i < count; i++) {                                                           \
      memcpy(&bits, numbers + i * sizeof bits, sizeof bits);                                       \
      bits &= (mask);                                                                              \
      most = bits > most ? bits : most;                                                            \
    }                                                                                              \
    return most;                                                                                   \
  }

DEFINE_PLAIN_MAX(plain_max8, uint8_t, 0x7f)
DEFINE_PLAIN_MAX(plain_max16, uint16_t, 0x7fff)
DEFINE_PLAIN_MAX(plain_max32, uint32_t, 0x7fffffff)
DEFINE_PLAIN_MAX(plain_max64, uint64_t, F64_HIGH_MAGNITUDE)

/* Written for the compiler to vectorise: the counters are as wide as the numbers, so they are
 * emptied every `block` numbers. */
#define DEFINE_PLAIN_CENSUS(name, type, magnitude_mask, block)                                     \
  ALWAYS_INLINE void name(const char *numbers, size_t count, uint64_t inf,                         \
                          struct raw_census *sum) {                                                \
    for (size_t start = 0; start < count; start += (block)) {                                      \
      size_t end = count - start < (block) ? count : start + (block);                              \
      type nan = 0, any_inf = 0, neg_inf = 0, zero = 0, negative = 0, most = 0, bits;              \
      for (size_t i = start; i < end; i++) {                                                       \
        memcpy(&bits, numbers + i * sizeof bits, sizeof bits);                                     \
        type magnitude = bits & (magnitude_mask);                                                  \
        type finite = magnitude & -(type)(magnitude < (type)inf);                                  \
        nan += magnitude > (type)inf;                                                              \
        any_inf += magnitude == (type)inf;                                                         \
        neg_inf += (magnitude == (type)inf) & (bits < 0);                                          \
        zero += magnitude == 0;                                                                    \
        negative += (finite != 0) & (bits < 0);                                                    \
        most = finite > most ? finite : most;                                                      \
      }                                                                                            \
      sum->nan += nan, sum->pos_inf += any_inf - neg_inf, sum->neg_inf += neg_inf;                 \
      sum->zero += zero, sum->negative += negative;                                                \
      sum->finite_max = (uint64_t)most > sum->finite_max ? (uint64_t)most : sum->finite_max;       \
    }                                                                                              \
  }

DEFINE_PLAIN_CENSUS(plain_census8, int8_t, INT8_MAX, 96)
DEFINE_PLAIN_CENSUS(plain_census16, int16_t, INT16_MAX, 1 << 14)
DEFINE_PLAIN_CENSUS(plain_census32, int32_t, INT32_MAX, 1 << 20)
DEFINE_PLAIN_CENSUS(plain_census64, int64_t, INT64_MAX, 1 << 20)

/* Four vectors a turn, then single ones. The last overlaps the one before, in place of a tail. */
#define DEFINE_VECTOR_MAX(set, bits, lane_max, mask)                                               \
  set##_TARGET static uint64_t set##_max##bits(const char *numbers, size_t count) {                \
    const size_t width = sizeof(set##_vector), size = count * ((bits) / 8);                        \
    if (size < width)                                                                              \
      return plain_max##bits(numbers, count);                                                      \
    const set##_vector keep = set##_repeat(mask);                                                  \
    set##_vector a = set##_load(numbers + size - width) & keep, b = a, c = a, d = a;               \
    size_t at = 0;                                                                                 \
    for (; at + 4 * width <= size; at += 4 * width) {                                              \
      a = lane_max(a, set##_load(numbers + at) & keep);                                            \
      b = lane_max(b, set##_load(numbers + at + width) & keep);                                    \
      c = lane_max(c, set##_load(numbers + at + 2 * width) & keep);                                \
      d = lane_max(d, set##_load(numbers + at + 3 * width) & keep);                                \
    }                                                                                              \
    for (; at + width <= size; at += width)                                                        \
      a = lane_max(a, set##_load(numbers + at) & keep);                                            \
    a = lane_max(lane_max(a, b), lane_max(c, d));                                                  \
    return plain_max##bits((const char *)&a, width / ((bits) / 8));                                \
  }

#define DEFINE_VECTOR_CENSUS(set, bits)                                                            \
  set##_TARGET static void set##_census##bits(const char *numbers, size_t count, uint64_t inf,     \
                                              struct raw_census *sum) {                            \
    plain_census##bits(numbers, count, inf, sum);                                                  \
  }

#define DEFINE_SET(set, max8, max16, max32)                                                        \
  DEFINE_VECTOR_MAX(set, 8, max8, 0x7f7f7f7f7f7f7f7f)                                              \
  DEFINE_VECTOR_MAX(set, 16, max16, 0x7fff7fff7fff7fff)                                            \
  DEFINE_VECTOR_MAX(set, 32, max32, 0x7fffffff7fffffff)                                            \
  DEFINE_VECTOR_MAX(set, 64, max32, F64_HIGH_MAGNITUDE)                                            \
  DEFINE_VECTOR_CENSUS(set, 8)                                                                     \
  DEFINE_VECTOR_CENSUS(set, 16)                                                                    \
  DEFINE_VECTOR_CENSUS(set, 32)                                                                    \
  DEFINE_VECTOR_CENSUS(set, 64)

/* clang-format off */
#define SET_ROW(set, usable)                                                                       \
  {#set, usable, {set##_max8, set##_max16, set##_max32, set##_max64},                              \
   {set##_census8, set##_census16, set##_census32, set##_census64}}
/* clang-format on */

static bool always(void) {
  return true;
}

#if defined(__x86_64__)
#include <immintrin.h>

#define avx512_TARGET __attribute__((target("avx512f,avx512bw")))
#define avx512_vector __m512i
#define avx512_load _mm512_loadu_si512
#define avx512_repeat _mm512_set1_epi64
DEFINE_SET(avx512, _mm512_max_epu8, _mm512_max_epu16, _mm512_max_epu32)

#define avx2_TARGET __attribute__((target("avx2")))
#define avx2_vector __m256i
#define avx2_load(address) _mm256_loadu_si256((const void *)(address))
#define avx2_repeat _mm256_set1_epi64x
DEFINE_SET(avx2, _mm256_max_epu8, _mm256_max_epu16, _mm256_max_epu32)

static bool has_avx512(void) {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
}

static bool has_avx2(void) {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2");
}

#elif defined(__aarch64__)
#include <arm_neon.h>

#define neon_TARGET
#define neon_vector uint8x16_t
#define neon_load(address) vld1q_u8((const uint8_t *)(address))
#define neon_repeat(word) vreinterpretq_u8_u64(vdupq_n_u64(word))
#define NEON_MAX(bits, a, b)                                                                       \
  vreinterpretq_u8_u##bits(                                                                        \
      vmaxq_u##bits(vreinterpretq_u##bits##_u8(a), vreinterpretq_u##bits##_u8(b)))
#define neon_lanes16(a, b) NEON_MAX(16, a, b)
#define neon_lanes32(a, b) NEON_MAX(32, a, b)
DEFINE_SET(neon, vmaxq_u8, neon_lanes16, neon_lanes32)
#endif

const struct scan_kernels scan_kernel_sets[] = {
#if defined(__x86_64__)
    SET_ROW(avx512, has_avx512),
    SET_ROW(avx2, has_avx2),
#elif defined(__aarch64__)
    SET_ROW(neon, always),
#endif
    SET_ROW(plain, always),
};
const size_t scan_kernel_set_count = ARRAY_LENGTH(scan_kernel_sets);
