#include "report/debug/arrays/print.h"

#include "common/values/statistics.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define EDGE 3
#define ROW_COLUMNS 120
#define ROWS_NEAR 4

static bool take_bound(const char **cursor, double *bound) {
  double sign = take_token(cursor, "-") ? -1 : 1;
  take_token(cursor, "+");
  *bound = INFINITY;
  bool is_taken =
      take_token(cursor, "inf") || take_token(cursor, "np.inf") || take_number(cursor, bound);
  *bound *= sign;
  return is_taken;
}

bool printing_take_ranges(struct printing *printing, const char *source,
                          struct syntax_error *error) {
  const char *at = source, *inner = source;
  bool is_list = take_token(&inner, "[") && *skip_blanks(inner) == '[', is_valid = true;
  at = is_list ? inner : at;
  do {
    if (printing->range_count == PRINT_MAX_RANGES)
      return syntax_fail(error, at, "there may be %d ranges at most", PRINT_MAX_RANGES);
    double *range = printing->ranges[printing->range_count++];
    is_valid = take_token(&at, "[") && take_bound(&at, &range[0]) && take_token(&at, ",") &&
               take_bound(&at, &range[1]) && take_token(&at, "]");
  } while (is_valid && is_list && take_token(&at, ","));
  return (is_valid && (!is_list || take_token(&at, "]")) && !*skip_blanks(at)) ||
         syntax_fail(error, skip_blanks(at), "expected ranges such as [[-inf, -1], [1, inf]]");
}

struct layout {
  const struct printing *printing;
  struct screen *screen;
  bool is_scientific, elides;
  int width, decimals, label_width;
  int64_t per_row;
  const int64_t *marked;
};

static bool is_in_ranges(const struct printing *printing, double number) {
  for (size_t i = 0; i < printing->range_count; i++)
    if (number >= printing->ranges[i][0] && number <= printing->ranges[i][1])
      return true;
  return false;
}

static int format_element(char out[48], const struct layout *layout, const int64_t *index) {
  const struct array *array = &layout->printing->array;
  double number = array_at(array, index);
  int64_t whole =
      dtype_info(array->dtype)->size < 8 && !dtype_info(array->dtype)->parts ? (int64_t)number : 0;
  if (array->dtype == DTYPE_I64)
    memcpy(&whole, array_address(array, index), sizeof whole);
  if (array->dtype == DTYPE_BOOL)
    return snprintf(out, 48, "%s", whole ? "True" : "False");
  if (!dtype_info(array->dtype)->parts)
    return snprintf(out, 48, "%" PRId64, whole);
  if (!isfinite(number))
    return snprintf(out, 48, "%s", isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
  if (!array->rank)
    return snprintf(out, 48, "%.9g", number);
  return snprintf(out, 48, layout->is_scientific ? "%.*e" : "%.*f", layout->decimals, number);
}

/* The choice of notation is NumPy's, so that a small number never looks like 0. */
static struct layout lay_out(struct screen *screen, const struct printing *printing) {
  const struct array *array = &printing->array;
  double most = 0, least = INFINITY;
  bool has_negative = false;
  ARRAY_EACH (index, array) {
    double number = array_at(array, index);
    has_negative |= signbit(number) && !isnan(number);
    if (isfinite(number) && number != 0) {
      most = fmax(most, fabs(number));
      least = fmin(least, fabs(number));
    }
  }
  struct layout layout = {printing, screen, .decimals = 4};
  layout.is_scientific = most >= 1e8 || least < 1e-3 || most / least > 1e3;
  layout.elides = !printing->shows_all && array_size(array) > PRINT_ELIDES_ABOVE;
  int digits = snprintf(NULL, 0, "%.0f", most);
  layout.width = has_negative + (array->dtype == DTYPE_BOOL         ? 5
                                 : !dtype_info(array->dtype)->parts ? digits
                                 : layout.is_scientific             ? 10
                                                                    : digits + 5);
  layout.label_width = (int)strlen(TEXT_OF(text_add_list, array->shape, array->rank));
  int fitting = (ROW_COLUMNS - layout.label_width) / (layout.width + 1);
  layout.per_row = fitting >= 20 ? 20 : fitting >= 10 ? 10 : 5;
  return layout;
}

static void say_element(const struct layout *layout, const int64_t *index) {
  const struct array *array = &layout->printing->array;
  char digits[48];
  int length = format_element(digits, layout, index);
  bool is_marked = layout->marked ? !memcmp(layout->marked, index, array->rank * sizeof *index)
                                  : is_in_ranges(layout->printing, array_at(array, index));
  static const char spaces[] = "                         ";
  say_raw(layout->screen, spaces,
          1 + (array->rank && length < layout->width ? layout->width - length : 0) % 24);
  if (is_marked)
    say_style(layout->screen, STYLE_MARKED);
  say_raw(layout->screen, digits, length);
  if (is_marked)
    say_style(layout->screen, STYLE_PLAIN);
}

static bool skips(const struct layout *layout, int64_t position, int64_t length) {
  return layout->elides && position == EDGE && length > 2 * EDGE;
}

/* Starts at `index`, and leaves its last axis at the element after the row's last. */
static void say_row(const struct layout *layout, int64_t *index) {
  const struct array *array = &layout->printing->array;
  int64_t *position = &index[array->rank - 1], length = array->shape[array->rank - 1];
  say_style(layout->screen, STYLE_DIM);
  say_part(layout->screen, "%-*s", layout->label_width, TEXT_OF(text_add_list, index, array->rank));
  say_style(layout->screen, STYLE_PLAIN);
  for (int64_t shown = 0; *position < length && (layout->elides || shown < layout->per_row);
       shown++, ++*position) {
    if (skips(layout, *position, length)) {
      say_part(layout->screen, " ...");
      *position = length - EDGE;
    }
    say_element(layout, index);
  }
  say_end(layout->screen);
}

static void say_axis(const struct layout *layout, int64_t *index, uint32_t axis) {
  const struct array *array = &layout->printing->array;
  for (index[axis] = 0; index[axis] < array->shape[axis] && !layout->screen->is_cut;) {
    if (axis + 1 == array->rank) {
      say_row(layout, index);
      continue;
    }
    if (skips(layout, index[axis], array->shape[axis])) {
      say(layout->screen, "...");
      index[axis] = array->shape[axis] - EDGE;
    }
    say_axis(layout, index, axis + 1);
    index[axis]++;
  }
}

void say_elements(struct screen *screen, const struct printing *printing) {
  const struct array *array = &printing->array;
  struct layout layout = lay_out(screen, printing);
  int64_t start[MAX_RANK] = {0};
  if (printing->range_count) {
    uint64_t count = 0;
    ARRAY_EACH (index, array) {
      count += is_in_ranges(printing, array_at(array, index));
    }
    say(screen, "  %s of %s in the ranges", TEXT_OF(text_add_count, count),
        TEXT_OF(text_add_counted, array_size(array), "element"));
  }
  if (!array_size(array)) {
    say(screen, "  no elements");
  } else if (!array->rank) {
    say_element(&layout, start);
    say_end(screen);
  } else {
    say_axis(&layout, start, 0);
  }
  if (layout.elides)
    say(screen, "(-a shows every element; /regex searches them all)");
}

void say_elements_near(struct screen *screen, const struct printing *printing,
                       const int64_t *index) {
  const struct array *array = &printing->array;
  struct layout layout = lay_out(screen, printing);
  int64_t cursor[MAX_RANK], *last = &cursor[array->rank - 1];
  layout.elides = false;
  layout.marked = index;
  memcpy(cursor, index, array->rank * sizeof *index);
  *last -= *last % layout.per_row;
  for (int row = 0; row < ROWS_NEAR; row++) {
    say_row(&layout, cursor);
    --*last;
    array_advance(array, cursor);
    if (!memcmp(cursor, (int64_t[MAX_RANK]){0}, array->rank * sizeof *cursor))
      break;
  }
}

void say_census(struct screen *screen, const struct census *census) {
  const struct {
    const char *name;
    uint64_t count;
  } columns[] = {{"nan", census->nan},
                 {"-inf", census->neg_inf},
                 {"-", census->negative},
                 {"0", census->zero},
                 {"+", census->elements - census_bad(census) - census->negative - census->zero},
                 {"+inf", census->pos_inf},
                 {"total", census->elements}};
  struct table table = {.right_aligned = ~0U};
  for (size_t i = 0; i < ARRAY_LENGTH(columns); i++)
    table_cell(&table, "%s", columns[i].name);
  table_end_row(&table);
  for (size_t i = 0; i < ARRAY_LENGTH(columns); i++)
    table_cell(&table, "%" PRIu64, columns[i].count);
  table_end_row(&table);
  say_table(screen, &table);
}

void say_summary(struct screen *screen, const struct dense *dense) {
  struct statistics all =
      statistics_of(dense->dtype, dense->data, shape_elements(dense->shape, dense->rank));
  say_census(screen, &all.census);
  if (census_bad(&all.census) < all.census.elements)
    say(screen, "  min %.7g, max %.7g, mean %.7g, std %.7g%s", all.min, all.max, all.mean, all.std,
        census_bad(&all.census) ? ", of the finite elements" : "");
}
