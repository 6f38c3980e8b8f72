#include "common/values/statistics.h"

#include "common/base/memo.h"

#include <math.h>
#include <string.h>

size_t dtype_number_size(enum dtype dtype) {
  const struct dtype_info *info = dtype_info(dtype);
  return info->parts == 2 ? info->size / 2 : info->size;
}

static uint64_t number_count(enum dtype dtype, uint64_t elements) {
  return dtype_info(dtype)->parts == 2 ? 2 * elements : elements;
}

ALWAYS_INLINE double number_at(enum dtype dtype, const void *data, uint64_t position) {
  if (dtype != DTYPE_F32)
    return dtype_read(dtype, (const char *)data + position * dtype_number_size(dtype));
  float single;
  memcpy(&single, (const char *)data + position * sizeof single, sizeof single);
  return single;
}

/* By Newton's method, as the agent does not link libm. */
static double square_root(double square) {
  if (!(square > 0) || isinf(square))
    return square;
  uint64_t bits;
  memcpy(&bits, &square, sizeof bits);
  bits = (bits >> 1) + ((uint64_t)1023 << 51);
  double root;
  memcpy(&root, &bits, sizeof root);
  for (int i = 0; i < 6; i++)
    root = (root + square / root) / 2;
  return root;
}

struct statistics statistics_of(enum dtype dtype, const void *data, uint64_t elements) {
  struct census census = {.elements = number_count(dtype, elements)};
  double min = INFINITY, max = -INFINITY;
  long double sum = 0, squares = 0;
  for (uint64_t i = 0; i < census.elements; i++) {
    double number = number_at(dtype, data, i);
    if (!isfinite(number)) {
      ++*(isnan(number) ? &census.nan : number > 0 ? &census.pos_inf : &census.neg_inf);
      continue;
    }
    census.zero += number == 0;
    census.negative += number < 0;
    min = number < min ? number : min;
    max = number > max ? number : max;
    sum += number;
  }
  uint64_t finite = census.elements - census_bad(&census);
  if (!finite)
    return (struct statistics){census, NAN, NAN, NAN, NAN};
  census.finite_max = max > -min ? max : -min;
  double mean = (double)(sum / finite), scale = census.finite_max > 0 ? census.finite_max : 1;
  for (uint64_t i = 0; i < census.elements; i++) {
    double number = number_at(dtype, data, i), deviation = number / scale - mean / scale;
    squares += isfinite(number) ? deviation * deviation : 0;
  }
  return (struct statistics){census, min, max, mean,
                             scale * square_root((double)(squares / finite))};
}

/* The trace stores these, so the formulas are fixed: see docs/trace-format.md. */
static uint64_t hash_words(const char *bytes, uint64_t size) {
  uint64_t hash = size, word;
  for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
    memcpy(&word, bytes, sizeof word);
    hash = hash_combine(hash, word);
  }
  word = 0;
  memcpy(&word, bytes, size);
  return hash_combine(hash, word);
}

struct fingerprint fingerprint_of(enum dtype dtype, const void *data, uint64_t elements) {
  uint64_t count = number_count(dtype, elements), signs = 0;
  if (!count)
    return (struct fingerprint){0};
  double squares = 0, sum = 0;
  for (uint64_t i = 0; i < count; i++, signs >>= 1) {
    if (i % 64 == 0)
      signs = hash_combine(hash_combine(1, i), i);
    double number = number_at(dtype, data, i);
    number = isfinite(number) ? number : 0;
    squares += number * number;
    sum += number * (1 - 2 * (double)(signs & 1));
  }
  return (struct fingerprint){hash_words(data, count * dtype_number_size(dtype)),
                              square_root(squares / (double)count),
                              sum / square_root((double)count)};
}
