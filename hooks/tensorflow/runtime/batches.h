/* Gives the agent the batches that come out of tf.data, and the arrays that a dataset is made of.
 */
#ifndef HOOKS_TENSORFLOW_RUNTIME_BATCHES_H
#define HOOKS_TENSORFLOW_RUNTIME_BATCHES_H

#include "hooks/tensorflow/runtime/runs.h"

/* After a kernel that has succeeded, and has been reported. */
void batches_note_run(const struct run *run);
/* Lets go of arrays that only the hook still holds. */
void batches_tidy(void);

#endif
