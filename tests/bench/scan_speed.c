/* The scan's speed as a share of a pass that only reads, from the cache out to main memory. Prints
 * a line of JSON for each size. */
#include "agent/tensor/scan.h"
#include "common/base/system.h"
#include "common/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDS 31
#define BYTES_PER_BURST (64 << 20)
#define LARGEST (256 << 20)

static volatile uint64_t keep;

/* Four independent chains of the widest loads that the scan uses too. */
#define DEFINE_READ_PASS(name, width, target)                                                      \
  target __attribute__((noinline)) static void name(const char *data, size_t bytes) {              \
    typedef uint64_t vector __attribute__((vector_size(width), may_alias));                        \
    vector a = {0}, b = a, c = a, d = a;                                                           \
    for (const vector *at = (const void *)data; at < (const vector *)(data + bytes); at += 4)      \
      a |= at[0], b |= at[1], c |= at[2], d |= at[3];                                              \
    a |= b | c | d;                                                                                \
    uint64_t all = 0;                                                                              \
    for (size_t i = 0; i < sizeof a / sizeof all; i++)                                             \
      all |= a[i];                                                                                 \
    keep = all;                                                                                    \
  }

DEFINE_READ_PASS(read_16, 16, )
#if defined(__x86_64__)
DEFINE_READ_PASS(read_32, 32, __attribute__((target("avx2"))))
DEFINE_READ_PASS(read_64, 64, __attribute__((target("avx512f"))))
#endif

static void read_pass(const char *data, size_t bytes) {
#if defined(__x86_64__)
  if (starts_with(scan_kernels()->name, "avx")) {
    (scan_kernels()->name[3] == '2' ? read_32 : read_64)(data, bytes);
    return;
  }
#endif
  read_16(data, bytes);
}

/* DTYPE_OTHER times the read-only pass. */
static double seconds_per_byte(const char *data, size_t bytes, enum dtype dtype) {
  int64_t count = dtype ? (int64_t)(bytes / dtype_info(dtype)->size) : 0;
  struct agent_view view = {.data = data, .shape = &count, .rank = 1, .dtype = dtype};
  size_t done = 0;
  uint64_t start = clock_ns(CLOCK_MONOTONIC);
  for (uint32_t absmax; done < BYTES_PER_BURST; done += bytes) {
    if (dtype)
      keep = scan_is_finite(&view, &absmax);
    else
      read_pass(data, bytes);
  }
  return (double)(clock_ns(CLOCK_MONOTONIC) - start) / 1e9 / (double)done;
}

static int compare_doubles(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double values[ROUNDS]) {
  qsort(values, ROUNDS, sizeof *values, compare_doubles);
  return values[ROUNDS / 2];
}

int main(void) {
  static const size_t sizes[] = {256 << 10, 4 << 20, LARGEST};
  static const char *const names[] = {[DTYPE_F16] = "f16", "bf16", "f32", "f64"};
  char *data = aligned_alloc(4096, LARGEST);
  if (!data)
    return 1;
  memset(data, 0x3c, LARGEST); /* finite in every type */
  for (size_t size = 0; size < ARRAY_LENGTH(sizes); size++) {
    double shares[ROUNDS], reads[ROUNDS];
    printf("{\"kernels\": \"%s\", \"kib\": %zu, \"share\": {", scan_kernels()->name,
           sizes[size] >> 10);
    for (enum dtype dtype = DTYPE_F16; dtype <= DTYPE_F64; dtype++) {
      for (int round = 0; round < ROUNDS; round++) {
        double before = round % 2 ? seconds_per_byte(data, sizes[size], dtype) : 0;
        reads[round] = seconds_per_byte(data, sizes[size], DTYPE_OTHER);
        shares[round] =
            reads[round] / (round % 2 ? before : seconds_per_byte(data, sizes[size], dtype));
      }
      printf("%s\"%s\": %.3f", dtype == DTYPE_F16 ? "" : ", ", names[dtype], median(shares));
    }
    printf("}, \"read_gb_s\": %.1f}\n", 1e-9 / median(reads));
  }
  free(data);
  return 0;
}
