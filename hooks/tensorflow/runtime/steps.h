/* TensorFlow has no call that ends a training step, so steps are told from what the program does:
 * one takes gradients and then updates state. A program that has taken none steps at each call. */
#ifndef HOOKS_TENSORFLOW_RUNTIME_STEPS_H
#define HOOKS_TENSORFLOW_RUNTIME_STEPS_H

#include "hooks/tensorflow/graph/functions.h"

void steps_note_gradients(void);
void steps_note_update(void);
void steps_note_first_value(void);

/* A batch enters an eager loop. */
void steps_note_data(void);
/* An outermost GradientTape starts, or the last one stops. */
void steps_note_tape(bool recording);

/* Around a call from Python of a function or a session. */
void steps_begin_call(const struct function *function);
void steps_end_call(const struct place *caller);

#endif
