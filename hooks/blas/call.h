/* A call of a BLAS routine, as the registers and the stack held it, and what it asks for. */
#ifndef HOOKS_BLAS_CALL_H
#define HOOKS_BLAS_CALL_H

#include "agent/api/events.h"

enum routine {
  ROUTINE_gemm,
  ROUTINE_gemv,
  ROUTINE_syrk,
  ROUTINE_gemm_batch,
  ROUTINE_gemm_batch_strided,
};

struct blas_function {
  const char *symbol;
  const char *name; /* without a vendor's prefix and suffix */
  enum routine routine;
  enum dtype dtype;
  bool is_fortran;
  bool is_wide; /* surely 64-bit. A plain name may be too, so only its low halves are read */
};

#define CALL_WORDS 20

struct blas_call {
  const struct blas_function *function;
  uint64_t words[CALL_WORDS];
  double reals[2]; /* a float is in the low half */
};

/* A vector has no columns. */
struct matrix {
  const char *data;
  int64_t rows, columns, row_stride, column_stride, batch_stride;
};

enum triangle { TRIANGLE_NONE, TRIANGLE_UPPER, TRIANGLE_LOWER };

struct scalar {
  double real;
  bool is_zero;
};

/* c = alpha * a * b + beta * c, `batch` times. In syrk, `b` has no data. */
struct product {
  struct matrix a, b, c;
  struct scalar alpha, beta;
  int64_t batch;
  enum triangle triangle; /* the part of `c` that is read and written */
};

/* Fills in as many products as fit, and returns how many the call has. That is 0 if it is empty, or
 * if the library will refuse its arguments and they must not be followed. */
size_t call_read_products(const struct blas_call *call, struct product *products, size_t capacity);

#endif
