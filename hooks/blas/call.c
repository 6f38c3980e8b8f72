#include "hooks/blas/call.h"

#include <string.h>

enum { ROW_MAJOR = 101, COLUMN_MAJOR };
/* Fortran's letters, in the order of CBLAS's numbers. */
enum { FIRST_TRANSPOSE = 111, FIRST_TRIANGLE = 121 };
#define TRANSPOSES "NTC"
#define TRIANGLES "UL"

struct reader {
  const struct blas_call *call;
  size_t word, real;
  bool is_wide, is_row_major, is_invalid;
  bool takes_arrays; /* each argument has an element for each group, or for each product */
  size_t group, product;
};

static const char *take_pointer(struct reader *reader) {
  const char *pointer = (const char *)reader->call->words[reader->word++];
  reader->is_invalid |= !pointer;
  return pointer;
}

static void take_element(struct reader *reader, void *element, size_t size, size_t index) {
  const char *array = take_pointer(reader);
  if (array)
    memcpy(element, array + index * size, size);
}

static bool is_by_reference(const struct reader *reader) {
  return reader->call->function->is_fortran || reader->takes_arrays;
}

static int64_t take_integer(struct reader *reader) {
  int64_t value = 0;
  if (is_by_reference(reader))
    take_element(reader, &value, reader->is_wide ? 8 : 4, reader->group);
  else
    value = (int64_t)reader->call->words[reader->word++];
  return reader->is_wide ? value : (int32_t)value;
}

static int64_t take_size(struct reader *reader) {
  int64_t size = take_integer(reader);
  reader->is_invalid |= size < 0;
  return size;
}

/* Returns whether the choice is other than the first. */
static bool take_choice(struct reader *reader, const char *letters, int first) {
  int32_t code = 0;
  if (reader->call->function->is_fortran) {
    take_element(reader, &code, 1, reader->group);
    const char *letter = strchr(letters, code & ~0x20);
    code = letter ? first + (int32_t)(letter - letters) : 0;
  } else if (reader->takes_arrays) {
    take_element(reader, &code, sizeof code, reader->group);
  } else {
    code = (int32_t)reader->call->words[reader->word++];
  }
  reader->is_invalid |= code < first || code >= first + (int32_t)strlen(letters);
  return code != first;
}

static bool take_transpose(struct reader *reader) {
  return take_choice(reader, TRANSPOSES, FIRST_TRANSPOSE);
}

static struct scalar take_scalar(struct reader *reader) {
  const struct dtype_info *type = dtype_info(reader->call->function->dtype);
  unsigned char bytes[16] = {0};
  if (is_by_reference(reader) || type->parts == 2)
    take_element(reader, bytes, type->size, reader->group);
  else
    memcpy(bytes, &reader->call->reals[reader->real++], type->size);
  struct scalar scalar = {dtype_read(type->part_type, bytes), true};
  for (size_t i = 0, part = type->size / type->parts; i < type->size; i++)
    scalar.is_zero &= !(bytes[i] & ((i + 1) % part ? 0xff : 0x7f));
  return scalar;
}

/* The sizes are those that count in the product, after any transposition. */
static struct matrix take_matrix(struct reader *reader, int64_t rows, int64_t columns,
                                 bool is_transposed) {
  struct matrix matrix = {NULL, rows, columns, 1, 1, 0};
  if (reader->takes_arrays)
    take_element(reader, (void *)&matrix.data, sizeof matrix.data, reader->product);
  else
    matrix.data = take_pointer(reader);
  int64_t pitch = take_integer(reader);
  bool has_dense_rows = reader->is_row_major != is_transposed;
  *(has_dense_rows ? &matrix.row_stride : &matrix.column_stride) = pitch;
  reader->is_invalid |= !matrix.data || pitch < (has_dense_rows ? columns : rows);
  if (reader->call->function->routine == ROUTINE_gemm_batch_strided)
    matrix.batch_stride = take_size(reader);
  return matrix;
}

/* With a negative increment, the first element is the last in memory. */
static struct matrix take_vector(struct reader *reader, int64_t length) {
  const char *data = take_pointer(reader);
  int64_t step = take_integer(reader);
  reader->is_invalid |= !step;
  if (step < 0 && !reader->is_invalid)
    data -= (length - 1) * step * dtype_info(reader->call->function->dtype)->size;
  return (struct matrix){data, length, 0, step, 0, 0};
}

/* Each of these returns whether the product has anything to compute. */

static bool read_gemm(struct reader *reader, struct product *product) {
  bool turns_a = take_transpose(reader), turns_b = take_transpose(reader);
  int64_t m = take_size(reader), n = take_size(reader), k = take_size(reader);
  product->alpha = take_scalar(reader);
  product->a = take_matrix(reader, m, k, turns_a);
  product->b = take_matrix(reader, k, n, turns_b);
  product->beta = take_scalar(reader);
  product->c = take_matrix(reader, m, n, false);
  if (reader->call->function->routine == ROUTINE_gemm_batch_strided)
    product->batch = take_size(reader);
  return m && n && k && product->batch;
}

static bool read_gemv(struct reader *reader, struct product *product) {
  bool turns = take_transpose(reader);
  int64_t m = take_size(reader), n = take_size(reader);
  product->alpha = take_scalar(reader);
  product->a = take_matrix(reader, turns ? n : m, turns ? m : n, turns);
  product->b = take_vector(reader, product->a.columns);
  product->beta = take_scalar(reader);
  product->c = take_vector(reader, product->a.rows);
  return m && n;
}

static bool read_syrk(struct reader *reader, struct product *product) {
  product->triangle =
      take_choice(reader, TRIANGLES, FIRST_TRIANGLE) ? TRIANGLE_LOWER : TRIANGLE_UPPER;
  bool turns = take_transpose(reader);
  int64_t n = take_size(reader), k = take_size(reader);
  product->alpha = take_scalar(reader);
  product->a = take_matrix(reader, n, k, turns);
  product->beta = take_scalar(reader);
  product->c = take_matrix(reader, n, n, false);
  return n && k;
}

static size_t read_groups(struct reader first, struct product *products, size_t capacity) {
  enum { LEADING_DIMENSIONS = 7, GROUP_COUNT = 13 };
  struct reader tail = first;
  tail.word += GROUP_COUNT;
  int64_t group_count = take_size(&tail);
  /* A leading dimension is at least 1, so a second of 0 is the high half of the first. */
  const int32_t *pitches = (const int32_t *)first.call->words[first.word + LEADING_DIMENSIONS];
  first.is_wide = tail.is_wide |= group_count > 1 && pitches && !pitches[1];
  first.takes_arrays = tail.takes_arrays = true;
  size_t count = 0;
  for (; (int64_t)first.group < group_count && !tail.is_invalid; first.group++) {
    tail.word = first.word + GROUP_COUNT + 1;
    tail.group = first.group;
    for (int64_t left = take_size(&tail); left > 0; left--, first.product++) {
      struct reader reader = first;
      struct product product = {.batch = 1};
      if (!read_gemm(&reader, &product))
        continue;
      if (reader.is_invalid)
        return 0;
      if (count < capacity)
        products[count] = product;
      count++;
    }
  }
  return tail.is_invalid ? 0 : count;
}

size_t call_read_products(const struct blas_call *call, struct product *products, size_t capacity) {
  enum routine routine = call->function->routine;
  struct reader reader = {call, .is_wide = call->function->is_wide};
  if (!call->function->is_fortran) {
    int32_t layout = (int32_t)call->words[reader.word++];
    reader.is_row_major = layout == ROW_MAJOR;
    reader.is_invalid = layout != ROW_MAJOR && layout != COLUMN_MAJOR;
  }
  if (routine == ROUTINE_gemm_batch)
    return read_groups(reader, products, capacity);
  *products = (struct product){.batch = 1};
  bool has_work = (routine == ROUTINE_gemv   ? read_gemv
                   : routine == ROUTINE_syrk ? read_syrk
                                             : read_gemm)(&reader, products);
  return has_work && !reader.is_invalid;
}
