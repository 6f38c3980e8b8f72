/* Reads views in host memory, or their digests. Only the elements that a view reaches are touched.
 * Every function but scan_copy needs a floating-point or complex dtype; a complex element counts as
 * two numbers.
 */
#ifndef AGENT_TENSOR_SCAN_H
#define AGENT_TENSOR_SCAN_H

#include "agent/tensor/kernels.h"
#include "agent/tensor/view.h"

/* The best set for this processor is used unless this picks another. */
void scan_use_kernels(const struct scan_kernels *kernels);
const struct scan_kernels *scan_kernels(void);

/* Returns whether every element is finite, and if so the absolute maximum as the bits of a
 * float32. That of a float64 view is rounded toward zero, to 21 significant bits. It is not for a
 * view with a digest. */
bool scan_is_finite(const struct agent_view *view, uint32_t *absmax);

/* The same for an op's output, which its host's threads may share. */
bool scan_output_is_finite(const struct agent_host *host, const struct agent_view *view,
                           uint32_t *absmax);

void scan_census(const struct agent_view *view, struct census *census);

/* Puts the census in the view's notes. */
void scan_note_census(struct agent_view *view, const struct census *census);
/* In the notes of a view that a scan has found non-finite values in, until they are counted. */
#define CLASSES_NOT_COUNTED VALUE_NAN

/* The first element, in row-major order, that is of one of `classes`. */
bool scan_find(const struct agent_view *view, unsigned classes, int64_t index[MAX_RANK]);

/* A digest holds only some elements: the first of each class, at least. */
bool scan_has_element(const struct agent_view *view, const int64_t *index);
/* Of a complex element, the worse part. */
double scan_element(const struct agent_view *view, const int64_t *index);

static inline bool scan_can_copy(const struct agent_view *view) {
  return !view->notes.digest || view->notes.digest->snapshot;
}
/* Writes the elements densely, in row-major order. */
void scan_copy(const struct agent_view *view, void *destination);

/* Examines a view that has elements, and no digest of its own. */
void scan_digest(const struct agent_view *view, struct digest *digest);

#endif
