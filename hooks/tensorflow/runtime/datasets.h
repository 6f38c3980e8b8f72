/* tf.data copies, batches and buffers elements where no kernel runs. So a whole pipeline counts as
 * one channel: its functions put their results into it, and its iterators read from it. */
#ifndef HOOKS_TENSORFLOW_RUNTIME_DATASETS_H
#define HOOKS_TENSORFLOW_RUNTIME_DATASETS_H

#include "hooks/tensorflow/runtime/kernels.h"

/* The pipeline that the kernel adds to or reads from, or NULL. Call before it runs. */
struct pipeline *pipeline_of_kernel(const struct kernel *kernel, tf_context *context);

/* Remembers that what the kernel has just made belongs to `pipeline`, which may be NULL. */
void pipeline_adopt_outputs(struct pipeline *pipeline, const struct kernel *kernel,
                            tf_context *context);

#endif
