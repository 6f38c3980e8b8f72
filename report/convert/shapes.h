/* The shape of a layer's output. Each returns NULL, or what is wrong. */
#ifndef REPORT_CONVERT_SHAPES_H
#define REPORT_CONVERT_SHAPES_H

#include "report/convert/model.h"

/* Without the batch; -1 if that is over INT32_MAX. */
int64_t count_elements(const struct dimensions *shape);

/* Each starts from the shape of the first input, and changes it. */
const char *shape_broadcast_with(struct dimensions *shape, const struct dimensions *other);
const char *shape_multiply_by(struct dimensions *shape, const struct dimensions *other);
const char *shape_reshape(struct dimensions *shape, const struct stored_list *sizes);
const char *shape_permute(struct dimensions *shape, const struct stored_list *order);
/* `range` is the axis, the start, the step and the count. */
const char *shape_slice(struct dimensions *shape, const struct stored_list *range);

#endif
