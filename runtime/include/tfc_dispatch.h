/* What an observer of libtfc sees. Training programs need only tfc.h.
 *
 * Every op, forward, backward and optimizer alike, runs through tfc_dispatch(), and everything
 * else worth knowing goes through tfc_notify(). The library calls both through the PLT, so a
 * preloaded library can interpose them. These structs only ever grow at their end. */
#ifndef TFC_DISPATCH_H
#define TFC_DISPATCH_H

#include "tfc_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if a struct below changes other than by growing. */
#define TFC_DISPATCH_VERSION 1

typedef enum tfc_phase {
  TFC_PHASE_INPUT,
  TFC_PHASE_FORWARD,
  TFC_PHASE_BACKWARD,
  TFC_PHASE_OPTIMIZER,
} tfc_phase;

enum tfc_op_trait {
  TFC_OP_ELEMENTWISE = 1 << 0, /* an output element depends on the inputs at its own index only */
  TFC_OP_VIEW = 1 << 1,        /* the output shares the input's storage; nothing is written */
  TFC_OP_SELECTS = 1 << 2,     /* every output element is zero or, up to sign, an input element */
  TFC_OP_IMPORTS = 1 << 3,     /* copies the program's own memory into a tensor */
  TFC_OP_UNWRITTEN = 1 << 4,   /* allocates its output and writes nothing */
};

/* A row of the op table. */
typedef struct tfc_op_info {
  const char *name; /* "log", "matmul", "softmax_backward" */
  uint32_t index;   /* position in the table, below TFC_MAX_OPS */
  uint32_t traits;
} tfc_op_info;

#define TFC_MAX_OPS 512
#define TFC_MAX_OPERANDS 8 /* inputs of one call, and outputs of one call */

enum tfc_operand_flag {
  TFC_OPERAND_STATE = 1 << 0, /* an output that updates a weight or optimizer state */
  /* An output that cannot turn non-finite unless output 0 does too, such as SGD's momentum. */
  TFC_OPERAND_FOLLOWS_FIRST = 1 << 1,
  TFC_OPERAND_SELECTED = 1 << 2, /* an output: in this call the op is as TFC_OP_SELECTS says */
};

/* A strided view of a storage. An operand updated in place is both an input and an output. */
typedef struct tfc_operand {
  void *data; /* the first element */
  const int64_t *shape;
  const int64_t *strides; /* in elements */
  const void *storage;    /* equal for views of one storage; reused after it is freed */
  uint64_t generation;    /* never reused within a process */
  uint64_t storage_bytes; /* as requested, before any rounding */
  uint64_t offset_bytes;  /* of `data` in the storage */
  const char *name;       /* given by the program, or NULL */
  int32_t rank;
  tfc_dtype dtype;
  tfc_device device;
  uint32_t flags;
} tfc_operand;

typedef struct tfc_call {
  uint32_t version; /* TFC_DISPATCH_VERSION */
  tfc_phase phase;
  const tfc_op_info *op;
  /* For a backward op, the op being differentiated. NULL otherwise, and for the seed. */
  const tfc_op_info *forward_op;
  /* The return address into the program. For a backward op, that of the forward call. */
  const void *caller;
  /* The name scope, such as "encoder/attention", or NULL. For a backward op, that of the forward
   * call. The text lives as long as the process, and equal paths have equal pointers. */
  const char *scope;
  const tfc_operand *inputs;
  const tfc_operand *outputs; /* allocated before the call */
  const double *scalars;      /* numeric arguments that take part in the arithmetic */
  uint32_t input_count, output_count, scalar_count;
  const void *attributes; /* axes, strides and the like: private to the kernel */
  void *stream;           /* the device stream that the op is queued on; NULL on the CPU */
  /* Where the inputs can be read. It differs from `stream` only for "transfer", the one op whose
   * input may be on another device than its output. */
  void *input_stream;
} tfc_call;

typedef enum tfc_event_kind {
  TFC_EVENT_STEP,        /* a training step has ended */
  TFC_EVENT_SCOPE_BEGIN, /* a trace scope called `name` opens on this thread */
  TFC_EVENT_SCOPE_END,
  TFC_EVENT_ALLOCATE,      /* of `operand`, only the storage fields and the device are set */
  TFC_EVENT_FREE,          /* likewise */
  TFC_EVENT_LOSS,          /* `operand` is about to be differentiated */
  TFC_EVENT_READ,          /* the program reads the values of `operand` */
  TFC_EVENT_OUT_OF_MEMORY, /* in the call `name`; of `operand`, only the size and device are set */
  TFC_EVENT_CHECK_FAILED,  /* `name` says how; `operand` is set if it was not finite */
  TFC_EVENT_PROFILE_START,
  TFC_EVENT_PROFILE_STOP,
} tfc_event_kind;

typedef struct tfc_event {
  uint32_t version; /* TFC_DISPATCH_VERSION */
  tfc_event_kind kind;
  const void *caller; /* the return address into the program; set from LOSS on */
  const char *name;   /* valid during the call */
  const tfc_operand *operand;
  /* For LOSS and READ on a GPU, a stream on which the ops that write `operand` come first. */
  void *stream;
} tfc_event;

/* Runs the kernel for `call` on the backend of its device. Calls never nest.
 *
 * On a GPU the device's primary context is current, and the streams already wait for whatever else
 * uses the operands. Work that an observer queues on them during the call, before or after the
 * kernel, may read the operands: it runs before their memory is written again or reused. */
TFC_API tfc_status tfc_dispatch(const tfc_call *call);

/* Calls `run` once on each of the threads that the CPU kernels use, and waits for them. An observer
 * reads an output fastest that way. `run` must not call the runtime or BLAS. */
TFC_API void tfc_on_each_thread(void (*run)(void *task, int index, int count), void *task);

/* Does nothing: it exists to be interposed. */
TFC_API void tfc_notify(const tfc_event *event);

#ifdef __cplusplus
}
#endif
#endif
