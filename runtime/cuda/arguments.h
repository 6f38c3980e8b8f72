/* What the host hands to a kernel. Every kernel takes the same struct and reads what it needs. */
#ifndef RUNTIME_CUDA_ARGUMENTS_H
#define RUNTIME_CUDA_ARGUMENTS_H

#include "runtime/core/update_rules.h"

#define KERNEL_INPUTS 3
#define KERNEL_THREADS 256
#define WARP_THREADS 32
/* embedding_backward gives each column this many threads, which share out the table's rows. */
#define EMBEDDING_SHARES 64

/* An index that was out of range. It lies in host memory, and `is_set` is written last. */
typedef struct index_fault {
  int32_t is_set, index, line, op;
  int64_t position, limit;
  const char *file;
} index_fault;

/* NHWC images, and the features that a window makes of them. */
typedef struct image_sizes {
  int64_t height, width, channels, output_height, output_width;
} image_sizes;

typedef struct kernel_arguments {
  int64_t count; /* of work items, which are output elements unless the kernel says otherwise */
  void *outputs[3];
  const void *inputs[KERNEL_INPUTS];
  tfc_dtype input_dtype, output_dtype;
  double scalars[2];
  op_attributes attributes;

  /* The output's shape, and each input's strides over it. 0 means that all are packed alike. */
  int rank;
  int64_t shape[TFC_MAX_RANK], strides[KERNEL_INPUTS][TFC_MAX_RANK];

  union {
    sgd_rule sgd;
    adamw_rule adamw;
    image_sizes images;
    int64_t index_count;
    int64_t concat_sizes[2];
  } extra;

  index_fault *fault;
  int32_t *fault_claim;   /* in device memory, so that one thread reports */
  index_fault fault_site; /* its op, file and line */
} kernel_arguments;

#endif
