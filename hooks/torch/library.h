/* The functions of libtorch that the hook calls, bound by name. C++ methods take `this` first. */
#ifndef HOOKS_TORCH_LIBRARY_H
#define HOOKS_TORCH_LIBRARY_H

#include "common/base/text.h"

struct record; /* at::RecordFunction: one observed op, autograd node or scope */
struct tensor; /* c10::TensorImpl */
typedef struct tensor **tensor_handle; /* at::Tensor *, as PyTorch's C shim takes it */

typedef void record_end_callback(const struct record *record, void *context);

struct torch_library {
  void (*remove_callback)(uint64_t handle);
  const char *(*record_name)(const struct record *);
  size_t (*record_input_count)(const struct record *);
  size_t (*record_output_count)(const struct record *);
  uint64_t (*thread_id)(void);
  uint64_t (*next_sequence_number)(void);
  bool (*in_parallel_region)(void);
  bool (*grad_mode_enabled)(void);
  bool (*requires_grad)(const struct tensor *);
  tensor_handle (*grad)(const struct tensor *);
  const void *(*grad_function)(tensor_handle);
  const char *(*dispatch_key_name)(uint16_t key);

  /* The C shim. Those that take arguments return 0 on success. */
  int32_t (*new_handle)(tensor_handle, tensor_handle *);
  int32_t (*delete_handle)(tensor_handle);
  int32_t (*data_pointer)(tensor_handle, void **);
  int32_t (*empty_strided)(int64_t rank, const int64_t *shape, const int64_t *strides,
                           int32_t dtype, int32_t device, int32_t index, tensor_handle *);
  int32_t (*reinterpret)(tensor_handle, int64_t rank, const int64_t *shape, const int64_t *strides,
                         int64_t offset, tensor_handle *);
  int32_t (*multiply)(tensor_handle, double other, tensor_handle *);
  int32_t (*scalar_tensor)(double value, tensor_handle *);
  int32_t (*cpu)(void), (*cuda)(void);
  int32_t (*float32)(void), (*float64)(void);
  /* NULL unless this is a CUDA build. */
  int32_t (*current_cuda_stream)(int32_t device_index, void **stream);

  void *handle; /* for dlsym */
};

extern struct torch_library torch;

enum { TORCH_META = 14 }; /* of c10::DeviceType */

/* Copies from a pointer that may be wild, or returns false. Makes system calls. */
bool peek(const void *from, void *to, size_t size);

/* Returns the first symbol that is missing, or NULL. */
const char *library_bind(void *libtorch_cpu);

/* Of at::RecordScope: KERNEL_FUNCTION_DTYPE, CUSTOM_CLASS, BUILD_FEATURE and LITE_INTERPRETER. */
enum { FIRST_UNOBSERVED_SCOPE = 3, UNOBSERVED_SCOPE_COUNT = 4 };

/* Observes every other record of every thread, with inputs and outputs. Returns a callback handle.
 * `start` is an OBJECT_RETURNING_ENTRY that takes the record, and returns a null std::unique_ptr.
 */
uint64_t library_observe(const void *start, record_end_callback *end);

/* Adds a c10::FunctionSchema as PyTorch prints it. */
void library_print_schema(struct text *text, const void *schema);

#endif
