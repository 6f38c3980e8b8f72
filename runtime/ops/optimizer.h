#ifndef RUNTIME_OPS_OPTIMIZER_H
#define RUNTIME_OPS_OPTIMIZER_H

#include "runtime/ops/ops.h"

#define MAX_STATES 2

typedef struct slot {
  tfc_tensor *parameter;
  tfc_tensor *states[MAX_STATES];
  int64_t updates;
} slot;

typedef struct method {
  const char *name;
  op_id op;
  int state_count;
  struct {
    const char *name;
    uint32_t flags;
  } states[MAX_STATES];
} method;

/* Checkpoints store this as it is. */
typedef struct settings {
  double rate, weight_decay, beta1, beta2, epsilon; /* SGD's momentum is beta1 */
} settings;

struct tfc_optimizer {
  const method *method;
  settings settings;
  size_t count;
  slot slots[];
};

bool need_valid_settings(context *cx, const settings *given);

#endif
