/* Every kernel runs through its device's Compute or ComputeAsync. */
#include "hooks/kit/cxx_callback.h"
#include "hooks/tensorflow/runtime/runs.h"
#include "hooks/tensorflow/xla/draws.h"

#include <stdlib.h>

#define COMPUTE(device) "_ZN10tensorflow" device "7ComputeEPNS_8OpKernelEPNS_15OpKernelContextE"

static struct kernel *find_kernel(const tf_kernel *address, tf_context *context) {
  return tf_watching() ? kernel_prepared(address, context) : NULL;
}

/* The commonest kernel of all usually hands out the variable's own buffer. */
static bool shared_its_variable(tf_context *context) {
  if (tf_context_failed(context))
    return true;
  const struct tf_tensor *value = tf_context_output(context, 0);
  return !value || tf_variable_holds(context, tf.input(context, 0), value->buffer);
}

typedef void computation(void *device, tf_kernel *address, tf_context *context);

static void compute(computation *real, void *device, tf_kernel *address, tf_context *context,
                    struct kernel *kernel, const struct gpu *gpu) {
  bool is_wanted = kernel && run_is_wanted(kernel);
  struct run run;
  if (is_wanted && kernel->only_reads_variable) {
    real(device, address, context);
    if (!shared_its_variable(context) && run_begin(&run, kernel, context, gpu) == RUN_BEGUN)
      run_end(&run);
    return;
  }
  if (!is_wanted && kernel && kernel->cluster && !gpu)
    history_note_constants(kernel, context);
  /* A kernel may make and run others. */
  enum scratch_mode outer_mode = scratch_mode;
  scratch_mode = kernel ? kernel->scratch_mode : outer_mode;
  enum run_start start = is_wanted ? run_begin(&run, kernel, context, gpu) : RUN_UNWATCHED;
  if (start != RUN_REFUSED)
    real(device, address, context);
  if (scratch_mode == SCRATCH_UNFUSED && kernel && !gpu)
    draws_repeat(kernel, context);
  if (start == RUN_BEGUN)
    run_end(&run);
  scratch_mode = outer_mode;
}

TF_INTERPOSE(void, cpu_compute, COMPUTE("16ThreadPoolDevice"),
             (void *device, tf_kernel *address, tf_context *context)) {
  compute(real_cpu_compute(), device, address, context, find_kernel(address, context), NULL);
}

/* Until the stream is known, no kernel has computed anything but the one that shows it. */
TF_INTERPOSE(void, gpu_compute, COMPUTE("13BaseGPUDevice"),
             (void *device, tf_kernel *address, tf_context *context)) {
  run_note_other_device();
  struct kernel *kernel = find_kernel(address, context);
  struct gpu *gpu = kernel ? gpu_of(device, context) : NULL;
  struct agent_stream_log log = {.expected = gpu ? gpu->stream : NULL},
                          *outer = agent_log_streams(&log);
  compute(real_gpu_compute(), device, address, context, log.expected ? kernel : NULL, gpu);
  agent_log_streams(outer);
  if (gpu)
    gpu_check_launches(gpu, kernel, &log);
  if (gpu && !log.expected && kernel->role == ROLE_ASSIGN && !kernel->takes_references &&
      !tf_context_failed(context))
    tf_variable_learn(context);
}

struct pending {
  struct run run;
  struct cxx_callback done;
  atomic_int references;
};

static bool manage_pending(struct cxx_callback *target, const struct cxx_callback *source,
                           int request) {
  if (request == CXX_CALLBACK_CLONE) {
    struct pending *pending = target->state[0] = source->state[0];
    pending->references++;
  } else if (request == CXX_CALLBACK_DESTROY) {
    struct pending *pending = target->state[0];
    if (--pending->references == 0) {
      pending->done.manage(&pending->done, &pending->done, CXX_CALLBACK_DESTROY);
      free(pending);
    }
  } else {
    target->state[0] = NULL; /* it has no type_info, and no target to show */
  }
  return false;
}

static void finish_pending(const struct cxx_callback *self) {
  struct pending *pending = self->state[0];
  run_end(&pending->run);
  pending->done.invoke(&pending->done);
}

typedef void async_computation(void *device, tf_kernel *address, tf_context *context,
                               struct cxx_callback *done);

static void compute_async(async_computation *real, void *device, tf_kernel *address,
                          tf_context *context, struct cxx_callback *done, struct kernel *kernel,
                          const struct gpu *gpu) {
  struct pending *pending =
      kernel && run_is_wanted(kernel) ? agent_needs(malloc(sizeof *pending)) : NULL;
  enum run_start start = pending ? run_begin(&pending->run, kernel, context, gpu) : RUN_UNWATCHED;
  if (start == RUN_BEGUN) {
    pending->done = *done;
    pending->references = 1;
    *done = (struct cxx_callback){{pending}, manage_pending, finish_pending};
  } else {
    free(pending);
  }
  enum scratch_mode outer_mode = scratch_mode;
  scratch_mode = kernel ? kernel->scratch_mode : outer_mode;
  if (start == RUN_REFUSED)
    done->invoke(done);
  else
    real(device, address, context, done);
  history_started();
  scratch_mode = outer_mode;
}

#define COMPUTE_ASYNC(device)                                                                      \
  "_ZN10tensorflow" device                                                                         \
  "12ComputeAsyncEPNS_13AsyncOpKernelEPNS_15OpKernelContextESt8functionIFvvEE"

TF_INTERPOSE(void, cpu_compute_async, COMPUTE_ASYNC("16ThreadPoolDevice"),
             (void *device, tf_kernel *address, tf_context *context, struct cxx_callback *done)) {
  compute_async(real_cpu_compute_async(), device, address, context, done,
                done->manage ? find_kernel(address, context) : NULL, NULL);
}

TF_INTERPOSE(void, gpu_compute_async, COMPUTE_ASYNC("13BaseGPUDevice"),
             (void *device, tf_kernel *address, tf_context *context, struct cxx_callback *done)) {
  run_note_other_device();
  struct kernel *kernel = done->manage ? find_kernel(address, context) : NULL;
  const struct gpu *gpu = kernel ? gpu_of(device, context) : NULL;
  compute_async(real_gpu_compute_async(), device, address, context, done,
                gpu && gpu->stream ? kernel : NULL, gpu);
}

TF_INTERPOSE(const struct tf_tensor *, constant_value,
             "_ZNK10tensorflow10ConstantOp12const_tensorEv", (const tf_kernel *address)) {
  const struct tf_tensor *value = real_constant_value()(address);
  struct kernel *kernel = tf_watching() ? kernel_prepared(address, NULL) : NULL;
  if (kernel && kernel->function && (kernel->on_cpu || kernel->on_gpu) &&
      kernel->role == ROLE_CONSTANT && !atomic_exchange(&kernel->announced, true))
    run_constant(kernel, value);
  return value;
}

static void note_unwatched(atomic_bool *noted, const char *what) {
  if (*noted || atomic_exchange(noted, true))
    return;
  run_note_other_device();
  agent_blind(what, "only CPU and GPU kernels are checked, so hide the device to find a fault");
}

#define UNWATCHED_DEVICE(name, class_name, what)                                                   \
  TF_INTERPOSE(void, name, COMPUTE(class_name),                                                    \
               (void *device, tf_kernel *address, tf_context *context)) {                          \
    static atomic_bool noted;                                                                      \
    note_unwatched(&noted, what);                                                                  \
    real_##name()(device, address, context);                                                       \
  }

UNWATCHED_DEVICE(xla_compute, "9XlaDevice", "TensorFlow kernels on a TPU or other XLA device")
UNWATCHED_DEVICE(plugin_compute, "15PluggableDevice", "TensorFlow kernels on a plug-in device")
UNWATCHED_DEVICE(next_plugin_compute, "19NextPluggableDevice",
                 "TensorFlow kernels on a plug-in device")
