/* Arithmetic on shapes and dtypes. Functions that take a context fail it when they return false. */
#ifndef RUNTIME_CORE_SHAPE_H
#define RUNTIME_CORE_SHAPE_H

#include "runtime/core/context.h"
#include "runtime/core/op_table.h"

typedef struct shape_text {
  char text[TFC_MAX_RANK * 22 + 4];
} shape_text;

shape_text shape_format(const tfc_shape *shape);
/* "[2, 3]", for use as an argument of fail(). */
#define SHAPE_TEXT(shape) (shape_format(&(shape)).text)

/* The rank is in range, no dimension is negative, and no size or stride can overflow. */
bool shape_check(context *cx, const tfc_shape *shape);
bool shape_check_rank(context *cx, int rank);
/* Turns a negative axis into its place from the front. */
bool shape_resolve_axis(context *cx, const tfc_shape *shape, int *axis);
/* Adds a last axis. */
bool shape_append(context *cx, tfc_shape *shape, int64_t size);

int64_t shape_count(const tfc_shape *shape);
bool shape_equal(const tfc_shape *a, const tfc_shape *b);
/* False if they do not broadcast. `result` may be one of them. */
bool shape_broadcast(const tfc_shape *a, const tfc_shape *b, tfc_shape *result);
bool shape_expands_to(const tfc_shape *from, const tfc_shape *to);
tfc_shape shape_without(const tfc_shape *shape, int axis);
/* Around the axes from `first` up to but excluding `end`, taken as one. */
axis_span shape_span(const tfc_shape *shape, int first, int end);

bool dtype_check(context *cx, tfc_dtype dtype);
const char *dtype_name(tfc_dtype dtype);
size_t dtype_size(tfc_dtype dtype);

#endif
