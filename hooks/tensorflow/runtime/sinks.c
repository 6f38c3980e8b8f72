#include "hooks/tensorflow/runtime/sinks.h"

#include "hooks/tensorflow/abi/tensors.h"
#include "hooks/tensorflow/op_kinds.h"
#include "hooks/tensorflow/python/places.h"
#include "hooks/tensorflow/runtime/gpus.h"

#include <string.h>

/* `gpu` is the name of the tensor's device, or NULL on the CPU. */
static enum agent_action check_read(enum agent_sink_kind kind, const char *reader,
                                    const struct tf_tensor *tensor, const char *gpu) {
  static const struct agent_host host = {.name = "tensorflow"};
  struct agent_view view;
  int64_t shape[MAX_RANK];
  tf_tensor_view(tensor, &view, shape);
  if (!view_is_float(&view) || (gpu && !gpu_place_loose_view(gpu, &view)))
    return AGENT_GO_ON;
  const struct place *place = place_here();
  bool is_saved = kind == AGENT_SINK_OUTPUT && place->marks & PLACE_SAVES;
  struct agent_op op = {.host = &host,
                        .type = op_kind_named(reader)->type,
                        .phase = PHASE_FORWARD,
                        .site = place->site,
                        .scope = is_saved ? agent_name_of("a checkpoint") : 0,
                        .inputs = &view,
                        .input_count = 1};
  return agent_sink(is_saved ? AGENT_SINK_STORED : kind, &op);
}

enum agent_action sink_read_by_python(enum agent_sink_kind kind, const char *reader,
                                      const struct tf_c_tensor *tensor) {
  return check_read(kind, reader, &tensor->interface->tensor, NULL);
}

static const char *device_of(tf_handle *handle) {
  tf_status *status = tf.TF_NewStatus();
  const char *device = tf.TFE_TensorHandleBackingDeviceName(handle, status);
  tf.TF_DeleteStatus(status);
  return device ? device : "";
}

static bool is_on_cpu(tf_handle *handle) {
  return strstr(device_of(handle), "/device:CPU:");
}

/* Such a tensor resolves to a copy, of which the agent knows nothing, so it is checked where it is.
 */
static enum agent_action check_on_gpu(enum agent_sink_kind kind, const char *reader,
                                      tf_handle *handle) {
  const char *device = device_of(handle);
  const struct tf_tensor *tensor = strstr(device, "/device:GPU:") ? gpu_tensor_of(handle) : NULL;
  return tensor ? check_read(kind, reader, tensor, device) : AGENT_GO_ON;
}

/* numpy(), float() and printing all come here. */
TF_INTERPOSE(struct tf_c_tensor *, resolve, "TFE_TensorHandleResolve",
             (tf_handle * handle, tf_status *status)) {
  struct tf_c_tensor *tensor = real_resolve()(handle, status);
  if (tensor && tf_watching() &&
      (is_on_cpu(handle) ? sink_read_by_python(AGENT_SINK_OUTPUT, "Tensor.numpy", tensor)
                         : check_on_gpu(AGENT_SINK_OUTPUT, "Tensor.numpy", handle)) == AGENT_STOP) {
    tf.TF_DeleteTensor(tensor);
    tf.TF_SetStatus(status, TF_INVALID_ARGUMENT, agent_stop_message());
    return NULL;
  }
  return tensor;
}

enum agent_action sink_eager_loss(tf_handle *loss) {
  if (!is_on_cpu(loss))
    return check_on_gpu(AGENT_SINK_LOSS, "GradientTape.gradient", loss);
  enum agent_action action = AGENT_GO_ON;
  tf_status *status = tf.TF_NewStatus();
  struct tf_c_tensor *tensor = real_resolve()(loss, status);
  if (tensor) {
    action = sink_read_by_python(AGENT_SINK_LOSS, "GradientTape.gradient", tensor);
    tf.TF_DeleteTensor(tensor);
  }
  tf.TF_DeleteStatus(status);
  return action;
}
