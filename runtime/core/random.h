/* Counter-based random numbers (SplitMix64). An op draws one key from its generator, and element i
 * depends only on the key and i. So any backend gives the same values in any order, and dropout's
 * backward pass needs no stored mask. */
#ifndef RUNTIME_CORE_RANDOM_H
#define RUNTIME_CORE_RANDOM_H

#include "runtime/core/inlined.h"

#include <math.h>
#include <stdint.h>

#define RANDOM_INCREMENT UINT64_C(0x9e3779b97f4a7c15)

INLINED uint64_t random_bits(uint64_t key, uint64_t index) {
  uint64_t bits = key + (index + 1) * RANDOM_INCREMENT;
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
  return bits ^ (bits >> 31);
}

/* In [0, 1). */
INLINED float random_unit(uint64_t key, uint64_t index) {
  return (float)(int32_t)(random_bits(key, index) >> 40) * 0x1p-24f;
}

INLINED float random_uniform(uint64_t key, uint64_t index, double low, double high) {
  return (float)(low + (high - low) * random_unit(key, index));
}

/* By the Box-Muller transform. */
INLINED float random_normal(uint64_t key, uint64_t index, double mean, double deviation) {
  double radius = sqrt(-2 * log(1.0 - random_unit(key, 2 * index)));
  return (float)(mean + deviation * radius * cos(2 * M_PI * random_unit(key, 2 * index + 1)));
}

/* What dropout multiplies an element by. */
INLINED float dropout_factor(uint64_t key, uint64_t index, float rate) {
  float scale = rate < 1 ? 1 / (1 - rate) : 0;
  return random_unit(key, index) < rate ? 0 : scale;
}

#endif
