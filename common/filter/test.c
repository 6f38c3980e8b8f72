/* Runs a filter. A number is an interval, so that a bound from the trace can often settle a test
 * without the tensor's values. */
#include "common/filter/python.h"
#include "common/filter/terms.h"
#include "common/values/npy.h"

#include <math.h>
#include <string.h>

struct interval {
  double low, high;
};

static struct interval exactly(double number) {
  return (struct interval){number, number};
}

static bool is_exact(struct interval interval) {
  return !(interval.low < interval.high);
}

static uint64_t size_of(const struct filter_subject *subject) {
  uint64_t elements = shape_elements(subject->shape, subject->rank);
  return dtype_info(subject->dtype)->parts == 2 ? 2 * elements : elements;
}

static double measured(enum field field, const struct statistics *statistics) {
  const struct census *census = &statistics->census;
  const double values[] = {census->finite_max,
                           statistics->min,
                           statistics->max,
                           statistics->mean,
                           statistics->std,
                           (double)census->nan,
                           (double)(census->pos_inf + census->neg_inf),
                           (double)census->pos_inf,
                           (double)census->neg_inf,
                           (double)census->zero,
                           (double)census->negative};
  return values[field - FIELD_ABSMAX];
}

static struct interval bounded(enum field field, const struct filter_subject *subject) {
  static const unsigned classes[] = {VALUE_NAN, VALUE_INF, VALUE_POS_INF, VALUE_NEG_INF};
  double size = (double)size_of(subject);
  double most = subject->knowledge >= KNOWN_BOUND ? subject->absmax : INFINITY;
  bool is_measured = subject->knowledge == KNOWN_MEASURED;
  /* The trace rounds the maximum of float64 data toward zero, and cannot hold it all. */
  bool is_rounded = dtype_info(subject->dtype)->part_type == DTYPE_F64;
  double least = is_measured ? most : 0;
  if (is_rounded)
    most = most > 3e38 ? INFINITY : most * (1 + 0x1p-19) + 0x1p-126;
  if (field >= FIELD_NANS && field <= FIELD_NEG_INFS)
    return subject->classes & classes[field - FIELD_NANS]
               ? (struct interval){1, size}
               : (struct interval){0, subject->knowledge ? 0 : size};
  if (field == FIELD_ZEROS && most == 0 && !subject->classes)
    return exactly(size);
  if (field >= FIELD_ZEROS)
    return (struct interval){0, size - (field == FIELD_ZEROS && (least > 0 || subject->classes))};
  return (struct interval){field == FIELD_ABSMAX ? least : field == FIELD_STD ? 0 : -most, most};
}

static struct interval statistic(enum field field, const struct filter_subject *subject) {
  const struct dtype_info *info = dtype_info(subject->dtype);
  if (!info->size)
    return exactly(field >= FIELD_NANS ? 0 : NAN);
  /* Token ids and seeds are large, and no fault. */
  if (!info->parts && (field == FIELD_ABSMAX || (field >= FIELD_NANS && field <= FIELD_NEG_INFS)))
    return exactly(0);
  return subject->statistics ? exactly(measured(field, subject->statistics))
                             : bounded(field, subject);
}

static struct interval read_field(const struct term *term, const struct filter_subject *subject) {
  int64_t axis = (int64_t)term->number + (term->number < 0 ? subject->rank : 0);
  switch (term->field) {
  case FIELD_LINE:
    return exactly(subject->line);
  case FIELD_STEP:
    return exactly((double)subject->step);
  case FIELD_RANK:
    return exactly(subject->rank);
  case FIELD_SIZE:
    return exactly((double)size_of(subject));
  case FIELD_SHAPE:
    return exactly(axis >= 0 && axis < subject->rank ? (double)subject->shape[axis] : NAN);
  default:
    return statistic(term->field, subject);
  }
}

static struct interval compute(const struct term *term, const struct filter_subject *subject) {
  if (term->kind == TERM_NUMBER)
    return exactly(term->number);
  if (term->kind == TERM_FIELD)
    return read_field(term, subject);
  struct interval left = compute(term->left, subject), right = compute(term->right, subject);
  if (!is_exact(left) || !is_exact(right))
    return (struct interval){-INFINITY, INFINITY};
  return exactly(term->kind == TERM_ADD        ? left.low + right.low
                 : term->kind == TERM_SUBTRACT ? left.low - right.low
                 : term->kind == TERM_MULTIPLY ? left.low * right.low
                                               : left.low / right.low);
}

static enum truth compare(const struct term *term, const struct filter_subject *subject) {
  struct interval a = compute(term->left, subject), b = compute(term->right, subject);
  bool must, may;
  if (term->kind == TERM_EQUAL) {
    may = a.low <= b.high && b.low <= a.high;
    must = may && is_exact(a) && is_exact(b);
  } else {
    may = term->kind == TERM_LESS ? a.low < b.high : a.low <= b.high;
    must = term->kind == TERM_LESS ? a.high < b.low : a.high <= b.low;
  }
  return must ? TRUTH_YES : may ? TRUTH_UNKNOWN : TRUTH_NO;
}

static const char *or_empty(const char *string) {
  return string ? string : "";
}

/* A path is also known by its last parts. */
static bool text_passes(const struct term *term, const char *text) {
  if (term->kind == TERM_TEXT_MATCHES)
    return pattern_matches(term->pattern, text);
  size_t length = strlen(text), wanted = strlen(term->text);
  bool is_path = term->field == FIELD_NAME || term->field == FIELD_FILE;
  if (is_path && length > wanted && text[length - wanted - 1] == '/')
    text += length - wanted;
  return !strcasecmp(text, term->text);
}

static bool test_text(const struct term *term, const struct filter_subject *subject) {
  const char *texts[] = {subject->name,
                         subject->op,
                         subject->scope,
                         phase_name(subject->phase),
                         dtype_info(subject->dtype)->name,
                         device_type_name(subject->device),
                         subject->file,
                         subject->function};
  const char *text = or_empty(texts[term->field]);
  const char *other = term->field == FIELD_NAME ? subject->label
                      : term->field == FIELD_OP ? short_op_name(text)
                                                : NULL;
  return text_passes(term, text) || (other && *other && other != text && text_passes(term, other));
}

struct plugin_tensor {
  tfc_filter_tensor shown;
  const struct filter_subject *subject;
};

static double plugin_number_at(const tfc_filter_tensor *tensor, uint64_t position) {
  const struct filter_subject *subject = ((const struct plugin_tensor *)tensor)->subject;
  if (position >= tensor->size)
    return NAN;
  return dtype_read(subject->data_dtype, (const char *)subject->data +
                                             position * dtype_number_size(subject->data_dtype));
}

static enum truth ask_plugin(const struct term *term, const struct filter_subject *subject) {
  if (!dtype_info(subject->dtype)->size)
    return TRUTH_NO;
  if (subject->data && term->python)
    return python_filter_ask(term->python, subject);
  if (!subject->data || !term->plugin)
    return TRUTH_UNKNOWN;
  struct plugin_tensor tensor = {{or_empty(subject->name), or_empty(subject->op),
                                  phase_name(subject->phase), dtype_info(subject->dtype)->name,
                                  subject->step, subject->rank, subject->shape, size_of(subject),
                                  plugin_number_at},
                                 subject};
  return term->plugin(&tensor.shown) ? TRUTH_YES : TRUTH_NO;
}

static enum truth test(const struct term *term, const struct filter_subject *subject) {
  if (term->kind <= TERM_EQUAL)
    return compare(term, subject);
  if (term->kind <= TERM_TEXT_MATCHES)
    return test_text(term, subject) ? TRUTH_YES : TRUTH_NO;
  if (term->kind == TERM_PLUGIN)
    return ask_plugin(term, subject);
  enum truth left = test(term->left, subject);
  if (term->kind == TERM_NOT)
    return left == TRUTH_UNKNOWN ? left : left == TRUTH_NO ? TRUTH_YES : TRUTH_NO;
  enum truth decisive = term->kind == TERM_AND ? TRUTH_NO : TRUTH_YES;
  if (left == decisive)
    return left;
  enum truth right = test(term->right, subject);
  return right == decisive || left == right ? right : TRUTH_UNKNOWN;
}

enum truth filter_test(const struct filter *filter, const struct filter_subject *subject) {
  return test(filter->root, subject);
}

const char *short_op_name(const char *op) {
  return starts_with(op, "aten::") ? op + strlen("aten::") : op;
}

void text_add_node_name(struct text *text, const char *scope, const char *forward_op,
                        const char *op) {
  const char *parts[] = {*forward_op ? "gradients" : "", scope, short_op_name(forward_op)};
  for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
    text_add(text, parts[i]);
    text_add(text, *parts[i] ? "/" : "");
  }
  text_add(text, *op ? short_op_name(op) : "unknown");
}
