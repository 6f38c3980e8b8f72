/* Compares outputs by the best that both traces hold: elements, a fingerprint, or the maximum. */
#include "report/diff/diff.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool numbers_agree(struct tolerance tolerance, double a, double b, double magnitude) {
  if (!isfinite(a) || !isfinite(b))
    return value_class_of(a) == value_class_of(b);
  return fabs(a - b) <= tolerance.absolute + tolerance.relative * magnitude;
}

static bool elements_agree(struct tolerance tolerance, const struct dense *a, const struct dense *b,
                           struct text *how) {
  uint64_t elements = shape_elements(a->shape, a->rank), differing = 0, first = 0;
  struct census census = statistics_of(a->dtype, a->data, elements).census;
  size_t size = dtype_number_size(a->dtype);
  double most = 0, first_a = 0, first_b = 0;
  for (uint64_t i = 0; i < census.elements; i++) {
    double x = dtype_read(a->dtype, (const char *)a->data + i * size);
    double y = dtype_read(b->dtype, (const char *)b->data + i * size);
    if (numbers_agree(tolerance, x, y, census.finite_max))
      continue;
    most = fmax(most, fabs(x - y));
    if (!differing++) {
      first = i / (census.elements / elements);
      first_a = x;
      first_b = y;
    }
  }
  if (!differing)
    return true;
  int64_t index[MAX_RANK];
  for (uint32_t axis = a->rank; axis-- > 0; first /= a->shape[axis])
    index[axis] = (int64_t)(first % a->shape[axis]);
  text_addf(how, "%s of %s differ, by up to %.3g; element %s is %.9g against %.9g",
            TEXT_OF(text_add_count, differing),
            TEXT_OF(text_add_counted, census.elements, "element"), most,
            TEXT_OF(text_add_list, index, a->rank), first_a, first_b);
  return false;
}

/* Returns false if either dump cannot be read. */
static bool compare_dumps(const struct diff *diff, const struct traced_op *const ops[2],
                          uint32_t slot, struct tolerance tolerance, bool *agree,
                          struct text *how) {
  struct dense dumps[2];
  int count = 0;
  while (count < 2 && op_outputs(ops[count])[slot].is_dumped &&
         tensor_read_watched(&dumps[count], diff->sides[count].process,
                             (struct tensor_key){ops[count]->id, slot, false}))
    count++;
  bool is_comparable = count == 2 && dumps[0].dtype == dumps[1].dtype &&
                       same_shape(dumps[0].shape, dumps[0].rank, dumps[1].shape, dumps[1].rank);
  if (is_comparable)
    *agree = elements_agree(tolerance, &dumps[0], &dumps[1], how);
  while (count--)
    free((void *)dumps[count].data);
  return is_comparable;
}

static bool fingerprints_agree(struct tolerance tolerance, bool must_be_same,
                               const struct fingerprint *a, const struct fingerprint *b,
                               struct text *how) {
  if (a->hash == b->hash)
    return true;
  double size = fmax(a->rms, b->rms);
  double distance = fmax(fabs(a->projection - b->projection), fabs(a->rms - b->rms));
  if (!must_be_same && !(distance > tolerance.absolute + tolerance.relative * size))
    return true;
  text_add(how, "the contents differ");
  if (distance > 0 && size > 0)
    text_addf(how, ", by about %.1g of their root mean square of %.4g", distance / size, size);
  return false;
}

static bool maxima_agree(struct tolerance tolerance, const struct traced_tensor *a,
                         const struct traced_tensor *b, struct text *how) {
  bool are_measured = a->knowledge == KNOWN_MEASURED && b->knowledge == KNOWN_MEASURED;
  if (a->knowledge && b->knowledge && a->classes != b->classes)
    text_addf(how, "%s against %s", TEXT_OF(text_add_health, a), TEXT_OF(text_add_health, b));
  else if (are_measured &&
           !numbers_agree(tolerance, a->absmax, b->absmax, fmaxf(a->absmax, b->absmax)))
    text_addf(how, "absmax %.9g against %.9g", a->absmax, b->absmax);
  else
    return true;
  return false;
}

static bool output_agrees(const struct diff *diff, const struct traced_op *const ops[2],
                          uint32_t slot, struct coverage *coverage, struct text *how) {
  const struct traced_tensor *a = &op_outputs(ops[0])[slot], *b = &op_outputs(ops[1])[slot];
  bool has_hashes = a->has_fingerprint && b->has_fingerprint, agree = true;
  /* Integers are ids and counts, so they get no tolerance. */
  bool is_exact = (has_hashes && diff->tolerance.wants_same_bits) || !dtype_info(a->dtype)->parts;
  struct tolerance tolerance = is_exact ? (struct tolerance){0} : diff->tolerance;
  if (compare_dumps(diff, ops, slot, tolerance, &agree, how)) {
    coverage->by_values++;
    if (!agree || !is_exact)
      return agree;
  } else if (has_hashes) {
    coverage->by_hash++;
  } else if (a->knowledge && b->knowledge) {
    coverage->by_maximum++;
  } else {
    coverage->by_nothing += !a->is_alias && dtype_info(a->dtype)->size;
  }
  if (a->classes == b->classes && has_hashes &&
      !fingerprints_agree(tolerance, is_exact, &a->fingerprint, &b->fingerprint, how))
    return false;
  return maxima_agree(tolerance, a, b, how);
}

bool outputs_agree(const struct diff *diff, const struct traced_op *a, const struct traced_op *b,
                   struct coverage *coverage, struct text *how) {
  for (uint32_t slot = 0; slot < a->output_count; slot++) {
    char reason[512];
    struct text text = TEXT_OVER(reason);
    if (output_agrees(diff, (const struct traced_op *const[]){a, b}, slot, coverage, &text))
      continue;
    text_addf(how, "output %" PRIu32 ", %s: %s", slot,
              TEXT_OF(text_add_tensor_type, &op_outputs(a)[slot]), reason);
    return false;
  }
  return true;
}
