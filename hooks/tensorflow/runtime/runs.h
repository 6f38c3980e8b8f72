/* One run of a kernel, as an op of the agent's. */
#ifndef HOOKS_TENSORFLOW_RUNTIME_RUNS_H
#define HOOKS_TENSORFLOW_RUNTIME_RUNS_H

#include "hooks/tensorflow/xla/history.h"

struct run {
  struct agent_op op;
  const struct kernel *kernel;
  tf_context *context;
  const struct place *place;
  struct pipeline *pipeline;
  struct agent_view channel; /* of values that reach the kernel unseen; its id is 0 if none do */
  struct xla_run xla;        /* if op.replay is set */
  bool was_replayed;
  struct operands operands;
};

/* False for kernels that only hand on tensors that the agent knows already. */
bool run_is_wanted(const struct kernel *kernel);

enum run_start {
  RUN_BEGUN,     /* run the kernel, then call run_end */
  RUN_UNWATCHED, /* only run the kernel */
  RUN_REFUSED,   /* the context has been failed, so that the kernel does not spoil a variable */
};

/* `run` must stay where it is until run_end. `gpu` is NULL on the CPU. */
enum run_start run_begin(struct run *run, struct kernel *kernel, tf_context *context,
                         const struct gpu *gpu);
/* May be called on another thread. Fails the context if the agent asks for a stop. */
void run_end(struct run *run);

/* Executors take a constant's value without running its kernel. */
void run_constant(const struct kernel *kernel, const struct tf_tensor *value);

/* From now on, what a CPU receives may have been made where the hook cannot see. */
void run_note_other_device(void);

#endif
