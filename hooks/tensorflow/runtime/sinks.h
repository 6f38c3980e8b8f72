/* Tensors that Python reads or differentiates. */
#ifndef HOOKS_TENSORFLOW_RUNTIME_SINKS_H
#define HOOKS_TENSORFLOW_RUNTIME_SINKS_H

#include "hooks/tensorflow/abi/api.h"

enum agent_action sink_read_by_python(enum agent_sink_kind kind, const char *reader,
                                      const struct tf_c_tensor *tensor);

/* It waits for the value, so the caller must not hold the GIL. */
enum agent_action sink_eager_loss(tf_handle *loss);

#endif
