/* What a run means to the blame rule: which values enter, which are state, which are the loss. */
#ifndef HOOKS_TENSORFLOW_RUNTIME_MEANINGS_H
#define HOOKS_TENSORFLOW_RUNTIME_MEANINGS_H

#include "hooks/tensorflow/runtime/runs.h"

/* Improves on the phase that the op has from its origin. */
enum phase meaning_phase(const struct run *run);
/* The op's traits, with those that come from where it is. */
uint32_t meaning_traits(const struct run *run);
/* Before agent_op_end. */
void meaning_mark_outputs(struct run *run);
/* After agent_op_end. */
enum agent_action meaning_check_sinks(const struct run *run);

#endif
