/* For a build without the CUDA toolkit. No batch ever opens, so nothing else is called. */
#include "agent/device/backend.h"

#ifndef TFC_WITH_CUDA
static bool refuse(struct scan_batch *batch, const struct agent_view *view) {
  (void)batch, (void)view;
  agent_blind("tensors on CUDA devices", "build tfc with the CUDA toolkit's nvcc on PATH");
  return false;
}

static bool fetch(const struct agent_view *view, const void *from, void *to, size_t bytes) {
  (void)from, (void)to, (void)bytes;
  return refuse(NULL, view);
}

const struct backend cuda_backend = {.open = refuse, .fetch = fetch};
#endif
