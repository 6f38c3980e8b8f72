#include "hooks/tensorflow/abi/api.h"

#include "common/base/text.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

/* An object points this many words into its class's vtable. */
#define VTABLE_HEADER 2
#define DEVICE_VTABLE_WORDS 36
#define CONTEXT_WORDS 32

struct tf_api tf;

static atomic_bool watching;
/* Where an OpKernelContext holds its outputs, in words. Its status lies two words earlier. */
static int outputs_word;

/* Defined with the interposers. */
extern char cpu_compute[] __asm__(
    "_ZN10tensorflow16ThreadPoolDevice7ComputeEPNS_8OpKernelEPNS_15OpKernelContextE");

void tf_give_up(const char *reason) {
  char buffer[256];
  struct text what = TEXT_OVER(buffer);
  text_addf(&what, "TensorFlow (%s)", reason);
  watching = false;
  agent_blind_to_framework(buffer, "use a release that docs/tensorflow.md lists");
}

static const char *bind_api(void) {
#define C_BINDING(result, name, parameters) {#name, &tf.name},
#define CXX_BINDING(result, name, parameters, symbol) {symbol, &tf.name},
  static const struct symbol_binding bindings[] = {
      {"_ZTVN10tensorflow16ThreadPoolDeviceE", &tf.device_vtable},
      {"_ZTVN10tensorflow7NodeDefE", &tf.node_def_vtable},
      {"_ZTVN10tensorflow3VarE", &tf.variable_vtable},
      TF_C_FUNCTIONS(C_BINDING) TF_CXX_FUNCTIONS(CXX_BINDING)};
  return tf_bind_symbols(bindings, ARRAY_LENGTH(bindings));
}

static bool kernels_reach_the_hook(void) {
  for (size_t i = 0; i < DEVICE_VTABLE_WORDS; i++)
    if (tf.device_vtable[i] == cpu_compute)
      return true;
  return false;
}

/* TF_NumOutputs only halves one word of the context: see which. */
static bool learn_context(void) {
  uintptr_t numbered[CONTEXT_WORDS];
  for (size_t i = 0; i < CONTEXT_WORDS; i++)
    numbered[i] = 2 * i;
  outputs_word = tf.TF_NumOutputs((tf_context *)numbered);
  return outputs_word >= 2 && outputs_word < CONTEXT_WORDS;
}

static bool check_tensors(void) {
  enum { DOUBLE = 2, ROWS = 3, COLUMNS = 5 };
  const int64_t shape[] = {ROWS, COLUMNS};
  struct tf_c_tensor *sample =
      tf.TF_AllocateTensor(DOUBLE, shape, 2, sizeof(double[ROWS][COLUMNS]));
  if (!sample)
    return false;
  const struct tf_tensor *tensor =
      tf_is_mapped(sample->interface) ? &sample->interface->tensor : NULL;
  bool understood = tensor && tensor->dtype == DOUBLE && tensor->rank == 2 &&
                    tensor->elements == ROWS * COLUMNS && tf_is_mapped(tensor->buffer) &&
                    tensor->buffer->references == 1 &&
                    tensor->buffer->data == tf.TF_TensorData(sample);
  tf.TF_DeleteTensor(sample);
  return understood;
}

static bool learn_status(void) {
  tf_status *status = tf.TF_NewStatus();
  tf.ok = *status;
  tf.TF_DeleteStatus(status);
  /* Success is a small number, where failure would be a pointer. */
  return tf.ok.representation <= 1;
}

static void check_self(void) {
  const char *missing = bind_api();
  if (missing) {
    char buffer[200];
    struct text reason = TEXT_OVER(buffer);
    text_addf(&reason, "it lacks %s", missing);
    tf_give_up(buffer);
  } else if (!kernels_reach_the_hook()) {
    tf_give_up("this build's kernels cannot be interposed");
  } else if (!learn_status() || !learn_context() || !check_tensors()) {
    tf_give_up("unknown layout");
  } else {
    watching = true;
  }
}

bool tf_watching(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!watching)
    pthread_once(&once, check_self);
  return watching;
}

bool tf_is_instance(const void *object, void *const *vtable) {
  return *(void *const *const *)object == vtable + VTABLE_HEADER;
}

bool tf_is_mapped(const void *address) {
  int saved_errno = errno;
  unsigned char resident;
  uintptr_t page = (uintptr_t)address & -(uintptr_t)getpagesize();
  bool mapped = address && (mincore((void *)page, 1, &resident) == 0 || errno != ENOMEM);
  errno = saved_errno;
  return mapped;
}

const struct tf_tensor *tf_context_output(tf_context *context, int index) {
  struct value {
    const void *mutex_if_reference;
    const struct tf_tensor *tensor;
  };
  /* An absl::InlinedVector: the low bit of its first word says that the values are on the heap. */
  const uintptr_t *vector = (const uintptr_t *)context + outputs_word;
  const struct value *values = vector[0] & 1 ? (const void *)vector[1] : (const void *)&vector[1];
  return values[index].mutex_if_reference ? NULL : values[index].tensor;
}

bool tf_context_failed(const tf_context *context) {
  return ((const uintptr_t *)context)[outputs_word - 2] != tf.ok.representation;
}

bool tf_context_ran_out(const tf_context *context) {
  return tf.TF_GetCode((const tf_status *)context + outputs_word - 2) == TF_RESOURCE_EXHAUSTED;
}

void tf_context_fail(tf_context *context, const char *message) {
  tf_status *status = tf.TF_NewStatus();
  tf.TF_SetStatus(status, TF_INVALID_ARGUMENT, message);
  tf.TF_OpKernelContext_Failure(context, status);
  tf.TF_DeleteStatus(status);
}

struct tf_bytes *tf_kernel_definition(const tf_kernel *kernel) {
  static atomic_bool confirmed;
  /* A kernel's first member is its NodeProperties, whose second is the NodeDef. */
  void *const *properties = ((void *const *const *)kernel)[1];
  if ((!confirmed && !tf_is_mapped(properties)) ||
      !tf_is_instance(&properties[1], tf.node_def_vtable)) {
    tf_give_up("unknown layout of kernels");
    return NULL;
  }
  confirmed = true;
  tf_status status;
  struct tf_bytes *bytes = tf.TF_NewBuffer();
  tf.serialize(&status, &properties[1], bytes);
  return bytes;
}
