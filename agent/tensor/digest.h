/* What a scan found in a view, kept for when its memory cannot be read: it is on a device, or it
 * has been reused since. The functions of scan.h answer from a view's digest if it has one. */
#ifndef AGENT_TENSOR_DIGEST_H
#define AGENT_TENSOR_DIGEST_H

#include "agent/api/events.h"

#define DIGEST_CLASSES 3
#define DIGEST_MAX_ELEMENTS 6

/* Positions count elements in row-major order. */
struct digest {
  agent_name name;
  bool is_examined; /* else nothing below is set */
  uint8_t element_count;
  struct census census;
  uint64_t first[DIGEST_CLASSES]; /* by the bit of each class that the census has */
  struct {
    uint64_t position;
    double value;
  } elements[DIGEST_MAX_ELEMENTS];
  const void *snapshot; /* all elements, or NULL */
};

void digest_add_element(struct digest *digest, uint64_t position, double value);
bool digest_element(const struct digest *digest, uint64_t position, double *value);
bool digest_find(const struct digest *digest, unsigned classes, uint64_t *position);

#endif
