/* What it takes to run an XLA kernel's last call again: its variables as they were some calls ago,
 * and the inputs of each call since.
 *
 * Holding a variable's buffer copies nothing, but makes XLA write the new value elsewhere, which
 * costs about as much as a copy. So that is done only as often as costs 1% of the kernel's time. */
#ifndef HOOKS_TENSORFLOW_XLA_HISTORY_H
#define HOOKS_TENSORFLOW_XLA_HISTORY_H

#include "hooks/tensorflow/runtime/operands.h"

struct held_input {
  struct held_tensor tensor;
  int index;            /* among the function's arguments */
  const void *variable; /* its identity, or NULL */
};

/* It has all of its inputs, but for the variables that are as the call before left them. */
struct xla_call {
  struct xla_call *next;
  uint32_t seed; /* of XLA's stateful random ops */

  int count;
  struct held_input inputs[];
};

/* A run of an XLA kernel. */
struct xla_run {
  struct xla_history *history; /* NULL if `refusal` is not */
  const char *refusal, *function;
  const struct xla_call *first;
  int constant_count, argument_count; /* the function takes a cluster's constants first */
  uint64_t started_ns;
};

/* Before the kernel runs, while `operands` holds its variables. */
void history_begin(struct xla_run *run, struct kernel *kernel, tf_context *context,
                   const struct operands *operands);
/* On the same thread, once the kernel has been started. */
void history_started(void);
/* Once the agent has judged it. */
void history_end(struct xla_run *run, const struct operands *operands, bool starts_again);
/* An automatic cluster is compiled by a kernel of its own, which alone is given the constants. */
void history_note_constants(const struct kernel *kernel, tf_context *context);
/* Some other kernel has written a variable. */
void history_note_write(const void *variable);
/* XLA's next runs on this thread take this seed, and leave its counter alone. */
void history_replay_seed(uint32_t seed);

#endif
