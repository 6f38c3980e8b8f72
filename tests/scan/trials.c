#include "tests/scan/trials.h"

#include "agent/tensor/scan.h"
#include "agent/tensor/view.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRIAL_RANK 4

static uint64_t random_state;

static uint64_t random_bits(void) {
  uint64_t z = random_state += 0x9E3779B97F4A7C15U;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
  z = (z ^ z >> 27) * 0x94D049BB133111EBU;
  return z ^ z >> 31;
}

static int64_t below(int64_t limit) {
  return (int64_t)(random_bits() % (uint64_t)limit);
}

/* From each format's definition, not from the product's tables. */
static double decode(enum dtype dtype, uint64_t bits) {
  static const struct {
    int exponent_bits, mantissa_bits, bias;
  } formats[] = {[DTYPE_F16] = {5, 10, 15},        [DTYPE_BF16] = {8, 7, 127},
                 [DTYPE_F32] = {8, 23, 127},       [DTYPE_F64] = {11, 52, 1023},
                 [DTYPE_F8_E5M2] = {5, 2, 15},     [DTYPE_F8_E4M3FN] = {4, 3, 7},
                 [DTYPE_F8_E5M2FNUZ] = {5, 2, 16}, [DTYPE_F8_E4M3FNUZ] = {4, 3, 8}};
  int e = formats[dtype].exponent_bits, m = formats[dtype].mantissa_bits;
  uint64_t mantissa = bits & (((uint64_t)1 << m) - 1);
  int exponent = (int)(bits >> m) & ((1 << e) - 1);
  double sign = bits >> (e + m) & 1 ? -1 : 1;
  if (dtype == DTYPE_F8_E5M2FNUZ || dtype == DTYPE_F8_E4M3FNUZ) {
    if (bits == 0x80)
      return NAN;
  } else if (dtype == DTYPE_F8_E4M3FN) {
    if ((bits & 0x7f) == 0x7f)
      return NAN;
  } else if (exponent == (1 << e) - 1) {
    return mantissa ? NAN : sign * INFINITY;
  }
  mantissa += exponent ? (uint64_t)1 << m : 0;
  return sign * ldexp((double)mantissa, (exponent ? exponent : 1) - formats[dtype].bias - m);
}

struct trial {
  struct agent_view view;
  int64_t shape[TRIAL_RANK], strides[TRIAL_RANK], elements;
  const struct dtype_info *type, *part;
  char *memory;
};

static void choose_geometry(struct trial *trial, int64_t *extent, int64_t *first) {
  int rank = (int)below(TRIAL_RANK + 1), long_axis = rank ? (int)below(rank) : 0;
  int order[TRIAL_RANK] = {0, 1, 2, 3};
  bool plain = below(4) == 0;
  for (int i = 1; i < rank && !plain; i++) {
    int other = (int)below(i + 1), held = order[i];
    order[i] = order[other];
    order[other] = held;
  }
  *extent = trial->elements = 1;
  *first = 0;
  for (int i = rank; i-- > 0;) {
    int axis = order[i];
    int64_t length = below(60) == 0 ? 0 : 1 + below(axis == long_axis ? 700 : 3);
    int64_t stride = *extent * (plain || below(4) ? 1 : 2) + (plain || below(4) ? 0 : below(3));
    stride = plain || below(8) ? stride : 0;
    int64_t reach = length ? (length - 1) * stride : 0;
    bool reversed = !plain && below(6) == 0;
    trial->shape[axis] = length;
    trial->strides[axis] = reversed ? -stride : stride;
    *extent += reach;
    *first += reversed ? reach : 0;
    trial->elements *= length;
  }
  trial->view.rank = rank;
  trial->view.shape = trial->shape;
  trial->view.strides = plain && below(2) ? NULL : trial->strides;
}

static char *element_at(const struct trial *trial, int64_t position, int64_t *index) {
  int64_t offset = 0;
  for (int axis = (int)trial->view.rank; axis-- > 0; position /= trial->shape[axis]) {
    index[axis] = position % trial->shape[axis];
    offset += index[axis] * trial->strides[axis];
  }
  return (char *)trial->view.data + offset * trial->type->size;
}

static uint64_t random_number(const struct trial *trial, bool finite) {
  uint64_t sign = (uint64_t)1 << (8 * trial->part->size - 1);
  for (;;) {
    uint64_t bits = random_bits() & (sign | (sign - 1));
    if (finite)
      bits = below(10) == 0 ? bits & sign : bits >> below(3);
    else /* an Inf, the NaN next to it, or any NaN */
      bits = trial->part->first_bad | (bits & sign) | (below(2) ? 0 : below(2) ? 1 : bits);
    if (!isfinite(decode(trial->type->part_type, bits)) != finite)
      return bits;
  }
}

/* What the view does not reach is NaN, and the allocation ends where the view does. */
static void make_trial(struct trial *trial, enum dtype dtype) {
  *trial = (struct trial){.view.dtype = dtype, .type = dtype_info(dtype)};
  trial->part = dtype_info(trial->type->part_type);
  int64_t extent, first, index[TRIAL_RANK], misalignment = below(4);
  choose_geometry(trial, &extent, &first);
  size_t bytes = misalignment + extent * trial->type->size;
  trial->memory = memset(malloc(bytes), trial->part->first_bad == 0x80 ? 0x80 : 0xff, bytes);
  trial->view.data = trial->memory + misalignment + first * trial->type->size;
  int64_t numbers = trial->elements * trial->type->parts;
  int64_t faults = numbers && below(2) ? 1 + below(3) : 0;
  for (int64_t i = 0; i < numbers + faults; i++) {
    int64_t number = i < numbers ? i : below(3) ? below(numbers) : numbers - 1;
    uint64_t bits = random_number(trial, i < numbers);
    char *element = element_at(trial, number / trial->type->parts, index);
    memcpy(element + number % trial->type->parts * trial->part->size, &bits, trial->part->size);
  }
}

struct reference {
  struct census census;
  int64_t first[3]; /* the position of the first NaN, Inf and -Inf, or -1 */
};

static struct reference count_by_hand(const struct trial *trial) {
  struct reference reference = {.first = {-1, -1, -1}};
  struct census *census = &reference.census;
  int64_t index[TRIAL_RANK];
  for (int64_t position = 0; position < trial->elements; position++) {
    for (int part = 0; part < trial->type->parts; part++) {
      uint64_t bits = 0;
      memcpy(&bits, element_at(trial, position, index) + part * trial->part->size,
             trial->part->size);
      double value = decode(trial->type->part_type, bits);
      census->elements++;
      if (isfinite(value)) {
        census->zero += value == 0;
        census->negative += value < 0;
        census->finite_max = fmax(census->finite_max, fabs(value));
        continue;
      }
      int kind = isnan(value) ? 0 : value > 0 ? 1 : 2;
      ++*(kind == 0 ? &census->nan : kind == 1 ? &census->pos_inf : &census->neg_inf);
      reference.first[kind] = reference.first[kind] < 0 ? position : reference.first[kind];
    }
  }
  return reference;
}

static bool maximum_agrees(const struct trial *trial, const struct census *expected) {
  uint32_t bits = 0;
  float absmax;
  if (scan_is_finite(&trial->view, &bits) != !census_bad(expected))
    return false;
  memcpy(&absmax, &bits, sizeof absmax);
  if (census_bad(expected) || trial->part->size < 8)
    return census_bad(expected) || absmax == expected->finite_max;
  double limit = fmin(expected->finite_max, dtype_info(DTYPE_F32)->largest);
  return absmax <= limit && absmax >= limit * (1 - 0x1p-19) - 0x1p-148;
}

static bool search_agrees(const struct trial *trial, const struct reference *reference) {
  for (int kind = 0; kind < 3; kind++) {
    int64_t found[MAX_RANK], expected[TRIAL_RANK];
    if (scan_find(&trial->view, 1U << kind, found) != (reference->first[kind] >= 0))
      return false;
    if (reference->first[kind] < 0)
      continue;
    element_at(trial, reference->first[kind], expected);
    if (memcmp(found, expected, trial->view.rank * sizeof *found) != 0 ||
        isfinite(scan_element(&trial->view, found)))
      return false;
  }
  return true;
}

static bool copy_agrees(const struct trial *trial) {
  size_t size = trial->type->size;
  char *copy = malloc(trial->elements * size + 1);
  int64_t index[TRIAL_RANK];
  bool same = true;
  scan_copy(&trial->view, copy);
  for (int64_t position = 0; position < trial->elements; position++)
    same &= !memcmp(copy + position * size, element_at(trial, position, index), size);
  free(copy);
  return same;
}

static bool same_census(const struct census *a, const struct census *b) {
  return a->elements == b->elements && a->nan == b->nan && a->pos_inf == b->pos_inf &&
         a->neg_inf == b->neg_inf && a->zero == b->zero && a->negative == b->negative &&
         a->finite_max == b->finite_max;
}

int scan_trials(const struct scan_kernels *kernels, enum dtype dtype, int count) {
  int failures = 0;
  scan_use_kernels(kernels);
  for (int seed = 0; seed < count; seed++) {
    struct trial trial;
    struct census census;
    random_state = (uint64_t)seed << 8 | dtype;
    make_trial(&trial, dtype);
    struct reference reference = count_by_hand(&trial);
    scan_census(&trial.view, &census);
    const char *wrong = !maximum_agrees(&trial, &reference.census) ? "maximum"
                        : !same_census(&census, &reference.census) ? "census"
                        : !search_agrees(&trial, &reference)       ? "search"
                        : !copy_agrees(&trial)                     ? "copy"
                                                                   : NULL;
    if (wrong)
      printf("%s, %s, seed %d: wrong %s\n", kernels->name, trial.type->name, seed, wrong);
    failures += wrong != NULL;
    free(trial.memory);
  }
  return failures;
}
