#include "runtime/cpu/kernels.h"

#include <stdlib.h>
#include <string.h>

#define CACHE_LINE 64

static tfc_status count_devices(int *count) {
  *count = 1;
  return TFC_OK;
}

static tfc_status allocate(int device, size_t bytes, void **data) {
  (void)device;
  return posix_memalign(data, CACHE_LINE, bytes) == 0 ? TFC_OK : TFC_ERROR_OUT_OF_MEMORY;
}

static void release(int device, void *data) {
  (void)device;
  free(data);
}

static tfc_status copy_to_host(int device, void *buffer, const void *data, size_t bytes) {
  (void)device;
  memcpy(buffer, data, bytes);
  return TFC_OK;
}

#define KERNEL_ENTRY(name, traits) [OP_##name] = cpu_##name,

const backend cpu_backend = {
    .count_devices = count_devices,
    .allocate = allocate,
    .release = release,
    .copy_to_host = copy_to_host,
    .kernels = {OPS_WITH_KERNELS(KERNEL_ENTRY)},
};

void *zeroed_output(const tfc_call *call) {
  return memset(call->outputs[0].data, 0, call->outputs[0].storage_bytes);
}

tfc_status check_indices(const tfc_operand *indices, int64_t limit, const char *what) {
  const int32_t *values = indices->data;
  for (int64_t i = 0, count = count_of(indices); i < count; i++)
    if (values[i] < 0 || values[i] >= limit)
      return backend_fail_index("", values[i], i, limit, what);
  return TFC_OK;
}
