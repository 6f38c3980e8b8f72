/* What Python asks the runtime to do: eager ops, function calls and session runs. */
#ifndef HOOKS_TENSORFLOW_RUNTIME_CALLS_H
#define HOOKS_TENSORFLOW_RUNTIME_CALLS_H

#include "hooks/tensorflow/graph/functions.h"

/* The origin of the eager op that this thread is running, or NULL. */
const struct origin *calls_eager_origin(void);
/* Saves the next eager ops on this thread from reading the stack again. Returns the previous
 * value, which the caller puts back. */
const struct origin *calls_announce(const struct origin *origin);

/* Where Python last called this function, or else any function or session. */
const struct place *calls_latest(const struct function *function);

/* The function whose kernels this thread would be making now. NULL for an eager op. */
struct function *calls_instantiating(void);

/* This thread replays an automatic cluster, whose nodes were taken from `function`. */
void calls_replay_part_of(struct function *function);

/* A call that gives a variable its first value is no step. */
void calls_note_first_value(void);
/* Each batch that a call takes after its first may begin a step. */
void calls_note_batch(void);

#endif
