/* What a kind of device provides. */
#ifndef RUNTIME_CORE_BACKEND_H
#define RUNTIME_CORE_BACKEND_H

#include "runtime/core/op_table.h"
#include "runtime/core/storage.h"

#define DEVICE_TYPE_COUNT (TFC_DEVICE_CUDA + 1)
#define MAX_DEVICES_PER_TYPE 16

/* Shapes and dtypes are already checked, and outputs are densely packed. So are inputs, except
 * those of elementwise ops and matmul. Any dimension may be 0 unless the op forbids it. */
typedef tfc_status kernel_fn(const tfc_call *call);

static inline const op_attributes *attributes_of(const tfc_call *call) {
  return call->attributes;
}

static inline int64_t count_of(const tfc_operand *operand) {
  int64_t count = 1;
  for (int axis = 0; axis < operand->rank; axis++)
    count *= operand->shape[axis];
  return count;
}

static inline int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

/* What a backend adds if its ops run later, on a stream for each thread and device. */
typedef struct stream_methods {
  /* Starts an op, and gives this thread's stream. Fails if an earlier op is known to have. */
  tfc_status (*begin)(int device, const tfc_site *site, void **stream);
  /* Makes that op wait for the work on other streams that conflicts with its use of `block`. */
  tfc_status (*claim)(storage *block, bool writes);
  /* Whether this thread could write `block` with no such wait. */
  bool (*is_at_hand)(const storage *block);
  tfc_status (*synchronize)(int device);
} stream_methods;

typedef struct backend {
  tfc_status (*count_devices)(int *count); /* fails if there is none, to say why */
  tfc_status (*open)(int device);          /* precedes any use; NULL if there is nothing to do */
  tfc_status (*allocate)(int device, size_t bytes, void **data);
  void (*release)(int device, void *data);
  /* Waits for the ops that write `data`. The import kernel copies the other way. */
  tfc_status (*copy_to_host)(int device, void *buffer, const void *data, size_t bytes);
  const stream_methods *streams; /* NULL if ops are synchronous */
  kernel_fn *kernels[OP_COUNT];
} backend;

extern const backend cpu_backend, cuda_backend;

/* NULL if this build has none. */
const backend *backend_of(tfc_device device);
/* Makes the device ready for use, or fails the context. */
bool device_open(context *cx, tfc_device device);
const char *device_type_name(tfc_device device);
tfc_device current_device(void);

static inline bool same_device(tfc_device a, tfc_device b) {
  return a.type == b.type && a.index == b.index;
}

/* Backends fail through this, so that the op's error can say why. Returns `status`. */
__attribute__((format(printf, 2, 3))) tfc_status backend_fail(tfc_status status, const char *format,
                                                              ...);
/* Fails the context with that reason, unless `status` is TFC_OK. */
bool backend_check(context *cx, tfc_status status);
/* For an index that is not below `limit`; `what` is "classes", say. */
tfc_status backend_fail_index(const char *prefix, int32_t index, int64_t position, int64_t limit,
                              const char *what);

#endif
