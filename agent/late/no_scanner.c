/* For a build without the CUDA toolkit. */
#include "agent/late/scanner.h"

#ifndef TFC_WITH_CUDA
bool scanner_open(struct scan_batch *batch, const struct agent_view *view) {
  (void)batch, (void)view;
  agent_unwatched("tensors on CUDA devices", "build tfc with the CUDA toolkit's nvcc on PATH");
  return false;
}

bool scanner_fetch(const struct agent_view *view, const void *from, void *to, size_t bytes) {
  (void)from, (void)to, (void)bytes;
  return scanner_open(NULL, view);
}

/* No batch is ever open, so these are never called. */
bool scanner_reserve(struct scan_batch *batch) {
  return batch->board;
}

bool scanner_is_done(struct scan_batch *batch) {
  return !batch->board;
}

void scanner_launch(struct scan_batch *batch) {
  (void)batch;
}

void scanner_close(struct scan_batch *batch) {
  (void)batch;
}

void scanner_read(struct scan_batch *batch) {
  (void)batch;
}

void scanner_release(const struct scan_batch *batch) {
  (void)batch;
}
#endif
