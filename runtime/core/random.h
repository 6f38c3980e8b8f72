/* Counter-based random numbers (SplitMix64). An op draws one key from its generator, and element i
 * depends only on the key and i. So any backend gives the same values in any order, and dropout's
 * backward pass needs no stored mask. */
#ifndef RUNTIME_CORE_RANDOM_H
#define RUNTIME_CORE_RANDOM_H

#include <stdint.h>

#define RANDOM_INCREMENT UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t random_bits(uint64_t key, uint64_t index) {
  uint64_t bits = key + (index + 1) * RANDOM_INCREMENT;
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
  return bits ^ (bits >> 31);
}

/* In [0, 1). */
static inline float random_unit(uint64_t key, uint64_t index) {
  return (float)(int32_t)(random_bits(key, index) >> 40) * 0x1p-24f;
}

#endif
