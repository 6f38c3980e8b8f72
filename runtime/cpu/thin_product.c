#include "runtime/cpu/thin_product.h"

#ifdef __x86_64__
#include <immintrin.h>

/* Twelve sums, two vectors of b and one of a fill AVX2's sixteen registers. */
enum { TILE_ROWS = 6, WIDTH = 8, TILE_COLUMNS = 2 * WIDTH };

#define WITH_FMA __attribute__((target("avx2,fma")))
#define FOR_EACH_ROW(rows) _Pragma("GCC unroll 6") for (int row = 0; row < (rows); row++)

typedef struct factors {
  int64_t depth, a_row_step, a_depth_step, b_pitch, c_pitch;
  bool accumulate;
} factors;

WITH_FMA __attribute__((always_inline)) static inline void
multiply_tile(factors f, const float *a, const float *b, float *c, int rows) {
  __m256 left[TILE_ROWS], right[TILE_ROWS];
  FOR_EACH_ROW(rows) {
    left[row] = f.accumulate ? _mm256_loadu_ps(c + row * f.c_pitch) : _mm256_setzero_ps();
    right[row] = f.accumulate ? _mm256_loadu_ps(c + row * f.c_pitch + WIDTH) : _mm256_setzero_ps();
  }
  for (int64_t i = 0; i < f.depth; i++, a += f.a_depth_step, b += f.b_pitch) {
    __m256 b_left = _mm256_loadu_ps(b), b_right = _mm256_loadu_ps(b + WIDTH);
    FOR_EACH_ROW(rows) {
      __m256 factor = _mm256_set1_ps(a[row * f.a_row_step]);
      left[row] = _mm256_fmadd_ps(factor, b_left, left[row]);
      right[row] = _mm256_fmadd_ps(factor, b_right, right[row]);
    }
  }
  FOR_EACH_ROW(rows) {
    _mm256_storeu_ps(c + row * f.c_pitch, left[row]);
    _mm256_storeu_ps(c + row * f.c_pitch + WIDTH, right[row]);
  }
}

bool thin_product_serves(int64_t n) {
  return n % TILE_COLUMNS == 0 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

WITH_FMA void thin_product(int64_t m, int64_t n, int64_t k, gemm_operand a, gemm_operand b,
                           float *c, bool accumulate) {
  factors f = {k, a.transposed ? 1 : a.pitch, a.transposed ? a.pitch : 1, b.pitch, n, accumulate};
  for (int64_t row = 0, rows; row < m; row += rows) {
    rows = m - row >= TILE_ROWS ? TILE_ROWS : m - row >= TILE_ROWS / 2 ? TILE_ROWS / 2 : 1;
    for (int64_t column = 0; column < n; column += TILE_COLUMNS) {
      const float *a_tile = a.data + row * f.a_row_step, *b_tile = b.data + column;
      float *c_tile = c + row * n + column;
      if (rows == TILE_ROWS)
        multiply_tile(f, a_tile, b_tile, c_tile, TILE_ROWS);
      else if (rows == TILE_ROWS / 2)
        multiply_tile(f, a_tile, b_tile, c_tile, TILE_ROWS / 2);
      else
        multiply_tile(f, a_tile, b_tile, c_tile, 1);
    }
  }
}

#else

bool thin_product_serves(int64_t n) {
  (void)n;
  return false;
}

void thin_product(int64_t m, int64_t n, int64_t k, gemm_operand a, gemm_operand b, float *c,
                  bool accumulate) {
  gemm(m, n, k, a, b, c, accumulate);
}

#endif
