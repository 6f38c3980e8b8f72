#include "hooks/tensorflow/runtime/gpus.h"

#include "common/linking/binding.h"

#include <stdlib.h>
#include <string.h>

#define MAX_GPUS 64
/* So many kernels that compute cannot all have had nothing to launch. */
#define MOST_SILENT_KERNELS 64

static struct {
  bool (*is_host_input)(tf_context *, int, tf_status *),
      (*is_host_output)(tf_context *, int, tf_status *);
  int (*device_number)(tf_context *);
  void (*tensor_of)(tf_status *, tf_handle *, const struct tf_tensor **);
} api;

static struct gpu gpus[MAX_GPUS];
static atomic_bool is_off;

static void switch_off(const char *reason) {
  char what[200];
  struct text text = TEXT_OVER(what);
  text_addf(&text, "TensorFlow kernels on a GPU (%s)", reason);
  if (!atomic_exchange(&is_off, true))
    agent_blind(what, "hide the GPU to find a fault, as with CUDA_VISIBLE_DEVICES=-1");
}

static bool bind_api(void) {
  const struct symbol_binding symbols[] = {
      {"TF_IsHostMemoryInput", &api.is_host_input},
      {"TF_IsHostMemoryOutput", &api.is_host_output},
      {"_ZNK10tensorflow12TensorHandle6TensorEPPKNS_6TensorE", &api.tensor_of},
      {"TF_GetDeviceId", &api.device_number}};
  return !tf_bind_symbols(symbols, ARRAY_LENGTH(symbols));
}

struct gpu *gpu_of(const void *device, tf_context *context) {
  static atomic_bool is_adding;
  for (struct gpu *gpu = gpus; !is_off && gpu < gpus + MAX_GPUS; gpu++) {
    if (gpu->device == device)
      return gpu;
    if (gpu->device)
      continue;
    if (atomic_exchange(&is_adding, true))
      return NULL;
    static bool is_bound;
    is_bound = is_bound || bind_api();
    int number = is_bound ? api.device_number(context) : -1;
    if (number < 0) {
      switch_off("this release does not say where their operands are");
    } else if (!gpu->device) {
      gpu->index = number;
      gpu->device = device;
    }
    is_adding = false;
    return gpu->device == device ? gpu : NULL;
  }
  return NULL;
}

/* Collectives and compiled programs may use streams of their own, and join the main one again. */
void gpu_check_launches(struct gpu *gpu, const struct kernel *kernel,
                        const struct agent_stream_log *log) {
  bool computes = kernel->role == ROLE_COMPUTE || kernel->role == ROLE_UPDATE;
  if (!computes || log->has_expected)
    return;
  if (log->expected && log->has_other)
    switch_off("they use more than one stream");
  else if (!log->expected && log->has_other)
    gpu->stream = log->other;
  else if (!log->expected && kernel->type.family != AGENT_FAMILY_OTHER &&
           ++gpu->silent_kernels > MOST_SILENT_KERNELS)
    switch_off("their launches cannot be seen");
}

static void move_view(const struct gpu *gpu, struct agent_view *view) {
  view->device = DEVICE_CUDA;
  view->device_index = gpu->index;
  view->stream = gpu->stream;
  if (!view_is_float(view))
    view->data = NULL;
}

/* A variable's handle is in host memory, and its value is not. Integers may be in either. */
void gpu_place_view(const struct gpu *gpu, tf_context *context, enum operand_side side, int index,
                    struct agent_view *view) {
  tf_status ignored = tf.ok;
  if (view->dtype == DTYPE_CONTAINER ||
      (side != OPERAND_VARIABLE &&
       (side == OPERAND_INPUT ? api.is_host_input : api.is_host_output)(context, index, &ignored)))
    return;
  move_view(gpu, view);
}

/* TensorFlow's numbers for its GPUs need not be CUDA's, so a name will do only where they agree. */
bool gpu_place_loose_view(const char *device_name, struct agent_view *view) {
  const struct gpu *found = gpus[1].device ? NULL : gpus;
  for (const struct gpu *gpu = gpus; !found && device_name && gpu < gpus + MAX_GPUS && gpu->device;
       gpu++)
    if (gpu->index == strtoul(strrchr(device_name, ':') + 1, NULL, 10))
      found = gpu;
  if (!found || !found->stream || is_off)
    return false;
  move_view(found, view);
  return true;
}

const struct tf_tensor *gpu_tensor_of(tf_handle *handle) {
  const struct tf_tensor *tensor = NULL;
  tf_status status = tf.ok;
  if (gpus->device)
    api.tensor_of(&status, handle, &tensor);
  return status.representation == tf.ok.representation ? tensor : NULL;
}
