/* The scan's bandwidth as a share of a copy's, whose reads and writes both count. It prints a line
 * of JSON for each case.
 *
 *   scan_speed MEGABYTES ROUNDS */
#include "agent/device/backend.h"
#include "common/base/system.h"
#include "tests/cuda/gpu.h"

#include <stdio.h>
#include <stdlib.h>

#define REPEATS 10
#define MAX_ROUNDS 64
#define ROW 1024

static double seconds_since(uint64_t start_ns) {
  MUST(cuStreamSynchronize(gpu_start()));
  return (double)(clock_ns(CLOCK_MONOTONIC) - start_ns) / 1e9;
}

static double time_copies(void *to, const void *from, size_t bytes) {
  uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
  for (int i = 0; i < REPEATS; i++)
    MUST(cuMemcpyDtoDAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, gpu_start()));
  return seconds_since(start_ns);
}

static double time_scans(struct agent_view *view) {
  struct scan_order order = {.subject = view};
  struct scan_batch batches[REPEATS];
  uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
  for (struct scan_batch *batch = batches; batch < batches + REPEATS; batch++) {
    *batch = (struct scan_batch){.orders = &order, .order_count = 1, .slot_count = 1};
    MUST(!cuda_backend.open(batch, view) || !cuda_backend.reserve(batch));
    cuda_backend.launch(batch);
  }
  double seconds = seconds_since(start_ns);
  for (struct scan_batch *batch = batches; batch < batches + REPEATS; batch++) {
    MUST(!cuda_backend.poll(batch));
    cuda_backend.release(batch);
  }
  return seconds;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(enum dtype dtype, bool is_strided, char *memory, size_t bytes, int rounds) {
  int64_t shape[] = {(int64_t)(bytes / dtype_info(dtype)->size / ROW), ROW};
  int64_t strides[] = {is_strided ? 2 * ROW : ROW, 1};
  struct agent_view view = {memory,
                            shape,
                            strides,
                            .rank = 2,
                            .dtype = dtype,
                            .device = DEVICE_CUDA,
                            .stream = gpu_start()};
  double shares[MAX_ROUNDS], scan_seconds = time_scans(&view);
  for (int round = 0; round < rounds; round++) {
    double copy_seconds = time_copies(memory + bytes, memory, bytes);
    scan_seconds = time_scans(&view);
    shares[round] = copy_seconds / 2 / scan_seconds;
  }
  qsort(shares, rounds, sizeof *shares, compare);
  printf("{\"dtype\": \"%s\", \"strided\": %s, \"share\": %.3f, \"scan_gb_s\": %.0f}\n",
         dtype_info(dtype)->name, is_strided ? "true" : "false", shares[rounds / 2],
         (double)bytes * REPEATS / scan_seconds / 1e9);
}

int main(int argc, char **argv) {
  long megabytes = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
  long rounds = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
  if (megabytes < 1 || rounds < 1 || rounds > MAX_ROUNDS) {
    fputs("usage: scan_speed MEGABYTES ROUNDS\n", stderr);
    return 2;
  }
  size_t bytes = (size_t)megabytes << 20;
  char *memory = gpu_allocate(2 * bytes);
  MUST(cuMemsetD8Async((CUdeviceptr)memory, 0x3c, 2 * bytes, gpu_start()));
  for (enum dtype dtype = DTYPE_F16; dtype <= DTYPE_F64; dtype++)
    measure(dtype, false, memory, bytes, (int)rounds);
  measure(DTYPE_BF16, true, memory, bytes, (int)rounds);
  return 0;
}
