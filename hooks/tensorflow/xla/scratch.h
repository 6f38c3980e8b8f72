/* An eager context of the hook's own, in which a replay runs. It has its own threads, variables and
 * caches, so the host's stay as they are. There is one at a time. */
#ifndef HOOKS_TENSORFLOW_XLA_SCRATCH_H
#define HOOKS_TENSORFLOW_XLA_SCRATCH_H

#include "hooks/tensorflow/abi/tensors.h"

#define TF_EAGER_FUNCTIONS(X)                                                                      \
  X(void, TFE_ContextAddFunction, (void *, void *, tf_status *))                                   \
  X(void, TFE_ContextAddFunctionDef, (void *, const char *, size_t, tf_status *))                  \
  X(void, TFE_ContextGetFunctionDef, (void *, const char *, struct tf_bytes *, tf_status *))       \
  X(unsigned char, TFE_ContextHasFunction, (void *, const char *))                                 \
  X(void, TFE_ContextOptionsSetConfig, (void *, const void *, size_t, tf_status *))                \
  X(void, TFE_DeleteContext, (void *))                                                             \
  X(void, TFE_DeleteContextOptions, (void *))                                                      \
  X(void, TFE_DeleteOp, (void *))                                                                  \
  X(void, TFE_DeleteTensorHandle, (tf_handle *))                                                   \
  X(void, TFE_Execute, (void *, tf_handle **, int *, tf_status *))                                 \
  X(void *, TFE_NewContext, (void *, tf_status *))                                                 \
  X(void *, TFE_NewContextOptions, (void))                                                         \
  X(void *, TFE_NewOp, (void *, const char *, tf_status *))                                        \
  X(tf_handle *, TFE_NewTensorHandle, (struct tf_c_tensor *, tf_status *))                         \
  X(void, TFE_OpAddInput, (void *, tf_handle *, tf_status *))                                      \
  X(void, TFE_OpSetAttrShape, (void *, const char *, const int64_t *, int, tf_status *))           \
  X(void, TFE_OpSetAttrString, (void *, const char *, const void *, size_t))                       \
  X(void, TFE_OpSetAttrType, (void *, const char *, int))                                          \
  X(struct tf_c_tensor *, TFE_TensorHandleResolve, (tf_handle *, tf_status *))                     \
  X(void, TF_AddInput, (void *, struct tf_output))                                                 \
  X(size_t, TF_DataTypeSize, (int))                                                                \
  X(void, TF_DeleteFunction, (void *))                                                             \
  X(void, TF_DeleteGraph, (tf_graph *))                                                            \
  X(tf_operation *, TF_FinishOperation, (void *, tf_status *))                                     \
  X(void *, TF_GraphToFunction,                                                                    \
    (tf_graph *, const char *, unsigned char, int, void *, int, const struct tf_output *, int,     \
     const struct tf_output *, void *, void *, const char *, tf_status *))                         \
  X(const char *, TF_Message, (const tf_status *))                                                 \
  X(tf_graph *, TF_NewGraph, (void))                                                               \
  X(void *, TF_NewOperation, (tf_graph *, const char *, const char *))                             \
  X(void, TF_SetAttrType, (void *, const char *, int))                                             \
  X(void, TF_SetAttrValueProto, (void *, const char *, const void *, size_t, tf_status *))

/* TensorFlow's own, past the hook. Usable once scratch_is_possible() has returned true. */
extern struct tf_eager_api {
#define DECLARE(result, name, parameters) result(*name) parameters; /* NOLINT: not expressions */
  TF_EAGER_FUNCTIONS(DECLARE)
#undef DECLARE
} tf_eager;

enum scratch_mode { SCRATCH_NONE, SCRATCH_COMPILED, SCRATCH_UNFUSED };
/* Of the kernels that this thread makes and runs. */
extern AGENT_THREAD_LOCAL enum scratch_mode scratch_mode;

/* A reference to a buffer, with what it takes to make a tensor of it again. */
struct held_tensor {
  struct tf_buffer *buffer; /* NULL if there are no elements, or they are in `copy` */
  int dtype, rank;
  const int64_t *shape;
  const void *copy;
};

/* Says once what this release lacks, if anything. */
bool scratch_is_possible(void);
/* The functions below do nothing once `status` has failed. */
bool status_is_ok(const tf_status *status);
/* Returns the TFE_Context, or NULL. */
void *scratch_open(tf_status *status);
void *scratch_context(void);
void scratch_close(void);

/* These give new handles. The first shares the buffer, so that the agent knows its lineage. */
tf_handle *scratch_tensor(const struct held_tensor *tensor, tf_status *status);
tf_handle *scratch_variable(const struct held_tensor *value, tf_status *status);
tf_handle *scratch_read(tf_handle *variable, int dtype, tf_status *status);
void scratch_call(const char *function, enum scratch_mode mode, tf_handle **inputs, int input_count,
                  tf_handle **results, int result_count, tf_status *status);
/* Deletes those that are not NULL, and sets them to NULL. */
void scratch_drop(tf_handle **handles, int count);

#endif
