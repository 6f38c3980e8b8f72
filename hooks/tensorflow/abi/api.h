/* What the hook calls in TensorFlow, and what it knows of TensorFlow's objects. */
#ifndef HOOKS_TENSORFLOW_ABI_API_H
#define HOOKS_TENSORFLOW_ABI_API_H

#include "hooks/tensorflow/abi/symbols.h"

typedef struct tf_context tf_context;     /* OpKernelContext */
typedef struct tf_kernel tf_kernel;       /* OpKernel */
typedef struct tf_graph tf_graph;         /* TF_Graph */
typedef struct tf_operation tf_operation; /* TF_Operation */
typedef struct tf_handle tf_handle;       /* TFE_TensorHandle */

/* absl::Status, and TF_Status, which holds nothing else. */
typedef struct {
  uintptr_t representation;
} tf_status;

enum { TF_INVALID_ARGUMENT = 3, TF_RESOURCE_EXHAUSTED = 8 };

/* The start of a std::string. */
struct tf_string {
  const char *data;
  size_t length;
  char short_text[16];
};

/* TensorBuffer */
struct tf_buffer {
  const void *vtable;
  atomic_long references;
  void *data;
};

struct tf_tensor {
  uint8_t dimensions[13], dtype, rank, encoding;
  int64_t elements;
  struct tf_buffer *buffer; /* NULL if there are no elements */
};

/* TF_Tensor */
struct tf_c_tensor {
  struct {
    const void *vtable;
    struct tf_tensor tensor;
  } * interface;
};

/* TF_Output */
struct tf_output {
  tf_operation *operation;
  int index;
};

/* TF_Buffer */
struct tf_bytes {
  const char *data;
  size_t length;
};

#define TF_C_FUNCTIONS(X)                                                                          \
  X(void *, TFE_OpGetContext, (void *, tf_status *))                                               \
  X(const char *, TFE_OpGetName, (void *, tf_status *))                                            \
  X(void, TFE_OpSetAttrBool, (void *, const char *, unsigned char))                                \
  X(const char *, TFE_TensorHandleBackingDeviceName, (tf_handle *, tf_status *))                   \
  X(struct tf_c_tensor *, TF_AllocateTensor, (int, const int64_t *, int, size_t))                  \
  X(void, TF_DeleteBuffer, (struct tf_bytes *))                                                    \
  X(void, TF_DeleteStatus, (tf_status *))                                                          \
  X(void, TF_DeleteTensor, (struct tf_c_tensor *))                                                 \
  X(const char *, TF_FunctionName, (void *))                                                       \
  X(int, TF_GetCode, (const tf_status *))                                                          \
  X(int64_t, TF_GetStepId, (tf_context *))                                                         \
  X(bool, TF_IsRefInput, (tf_context *, int, tf_status *))                                         \
  X(void, TF_MaybeLockVariableInputMutexesInOrder,                                                 \
    (tf_context *, bool, bool, const int *, size_t, void *, void **, tf_status *))                 \
  X(struct tf_bytes *, TF_NewBuffer, (void))                                                       \
  X(tf_status *, TF_NewStatus, (void))                                                             \
  X(int, TF_NumInputs, (tf_context *))                                                             \
  X(int, TF_NumOutputs, (tf_context *))                                                            \
  X(void, TF_OpKernelContext_Failure, (tf_context *, tf_status *))                                 \
  X(void, TF_OperationGetAttrValueProto,                                                           \
    (tf_operation *, const char *, struct tf_bytes *, tf_status *))                                \
  X(struct tf_output, TF_OperationInput, (struct tf_output))                                       \
  X(const char *, TF_OperationName, (tf_operation *))                                              \
  X(int, TF_OperationNumInputs, (tf_operation *))                                                  \
  X(const char *, TF_OperationOpType, (tf_operation *))                                            \
  X(void, TF_ReleaseVariableInputLockHolder, (void *))                                             \
  X(void, TF_SetStatus, (tf_status *, int, const char *))                                          \
  X(void *, TF_TensorData, (const struct tf_c_tensor *))

#define TF_CXX_FUNCTIONS(X)                                                                        \
  X(const struct tf_tensor *, input, (tf_context *, int),                                          \
    "_ZNK10tensorflow15OpKernelContext5inputEi")                                                   \
  X(void, copy_reference_input, (struct tf_tensor *, tf_context *, int, bool),                     \
    "_ZN10tensorflow15OpKernelContext13mutable_inputEib")                                          \
  X(int64_t, dimension, (const struct tf_tensor *, int),                                           \
    "_ZNK10tensorflow15TensorShapeBaseINS_11TensorShapeEE8dim_sizeEi")                             \
  X(size_t, total_bytes, (const struct tf_tensor *), "_ZNK10tensorflow6Tensor10TotalBytesEv")      \
  X(void, destroy_tensor, (struct tf_tensor *), "_ZN10tensorflow6TensorD1Ev")                      \
  X(void, look_up_resource, (tf_status *, tf_context *, const void *, void **),                    \
    "_ZN10tensorflow14LookupResourceEPNS_15OpKernelContextERKNS_14ResourceHandleEPPNS_"            \
    "12ResourceBaseE")                                                                             \
  X(void, serialize, (tf_status *, const void *, struct tf_bytes *),                               \
    "_ZN10tensorflow15MessageToBufferERKN6google8protobuf11MessageLiteEP9TF_Buffer")

struct tf_api {
#define DECLARE(result, name, ...) result(*name) TF_FIRST(__VA_ARGS__, ); /* NOLINT: not values */
#define TF_FIRST(first, ...) first
  TF_C_FUNCTIONS(DECLARE)
  TF_CXX_FUNCTIONS(DECLARE)
#undef TF_FIRST
#undef DECLARE
  void *const *device_vtable, *const *node_def_vtable, *const *variable_vtable;
  tf_status ok; /* its bits differ between releases */
};

/* Usable once tf_watching() has returned true. */
extern struct tf_api tf;

/* Runs the self-check at first use. False if it failed, which has been said. */
bool tf_watching(void);
/* Switches the hook off for good, saying why. */
void tf_give_up(const char *reason);

bool tf_is_instance(const void *object, void *const *vtable);
/* Whether memory that is only presumed to be an object can be read. It costs a system call. */
bool tf_is_mapped(const void *address);

/* NULL for an output that was not set, where TF_GetMutableOutput would crash, or that refers to a
 * variable. */
const struct tf_tensor *tf_context_output(tf_context *context, int index);
bool tf_context_failed(const tf_context *context);
bool tf_context_ran_out(const tf_context *context); /* of memory */
/* Makes the kernel fail with InvalidArgumentError. */
void tf_context_fail(tf_context *context, const char *message);

/* The kernel's NodeDef in wire format, for TF_DeleteBuffer. NULL if the hook had to give up. */
struct tf_bytes *tf_kernel_definition(const tf_kernel *kernel);

#endif
