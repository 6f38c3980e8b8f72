/* What a kind of device provides. */
#ifndef RUNTIME_CORE_BACKEND_H
#define RUNTIME_CORE_BACKEND_H

#include "runtime/core/op_table.h"

#include <stddef.h>

#define DEVICE_TYPE_COUNT (TFC_DEVICE_CUDA + 1)
#define MAX_DEVICES_PER_TYPE 16

/* Shapes and dtypes are already checked, and outputs are densely packed. So are inputs, except
 * those of elementwise ops and matmul. Any dimension may be 0 unless the op forbids it. */
typedef tfc_status kernel_fn(const tfc_call *call);

typedef struct backend {
  int (*device_count)(void);
  void *(*allocate)(int device, size_t bytes); /* NULL if there is no room */
  void (*release)(int device, void *data);
  /* Waits for the ops that write `data`. The import kernel copies the other way. */
  tfc_status (*copy_to_host)(int device, void *buffer, const void *data, size_t bytes);
  void *(*stream)(int device); /* this thread's; the member is NULL if ops are synchronous */
  kernel_fn *kernels[OP_COUNT];
} backend;

extern const backend cpu_backend;

/* NULL if this build has none. */
const backend *backend_of(tfc_device device);
const char *device_type_name(tfc_device device);
tfc_device current_device(void);

/* Backends fail through this, so that the op's error can say why. Returns `status`. */
__attribute__((format(printf, 2, 3))) tfc_status backend_fail(tfc_status status, const char *format,
                                                              ...);
const char *backend_failure(void);

#endif
