#include "agent/tensor/digest.h"

#include <math.h>

bool digest_element(const struct digest *digest, uint64_t position, double *value) {
  static const double non_finite[DIGEST_CLASSES] = {NAN, INFINITY, -INFINITY};
  for (int bit = 0; bit < DIGEST_CLASSES; bit++)
    if (census_classes(&digest->census) >> bit & 1 && digest->first[bit] == position) {
      *value = non_finite[bit];
      return true;
    }
  for (int i = 0; i < digest->element_count; i++)
    if (digest->elements[i].position == position) {
      *value = digest->elements[i].value;
      return true;
    }
  return false;
}

void digest_add_element(struct digest *digest, uint64_t position, double value) {
  double held;
  if (digest->element_count == DIGEST_MAX_ELEMENTS || digest_element(digest, position, &held))
    return;
  digest->elements[digest->element_count].position = position;
  digest->elements[digest->element_count++].value = value;
}

bool digest_find(const struct digest *digest, unsigned classes, uint64_t *position) {
  classes &= census_classes(&digest->census);
  *position = UINT64_MAX;
  for (int bit = 0; bit < DIGEST_CLASSES; bit++)
    if (classes >> bit & 1 && digest->first[bit] < *position)
      *position = digest->first[bit];
  return classes;
}
