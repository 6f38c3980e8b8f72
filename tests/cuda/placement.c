/* Linked into a test of tests/agent, this puts the tensors of its scenarios on a GPU. */
#include "tests/agent/host.h"
#include "tests/cuda/gpu.h"

#include <stdatomic.h>
#include <string.h>

void place_tensor(struct tensor *x) {
  enum { MAX_TENSORS = 1 << 17 };
  static char *slab; /* every scenario makes a tensor before it makes a thread */
  static atomic_size_t placed;
  if (!slab)
    slab = gpu_allocate(MAX_TENSORS * sizeof x->values.at);
  x->view.data = slab + placed++ % MAX_TENSORS * sizeof x->values.at;
  x->view.device = DEVICE_CUDA;
  x->view.stream = gpu_start();
  write_tensor(x, x->values);
}

void write_tensor(struct tensor *x, struct values values) {
  memcpy(x->held, values.at, values.count * sizeof(float));
  gpu_write((void *)x->view.data, values.at, values.count * sizeof(float));
}
