/* Where PyTorch keeps what it has no exported function for. The offsets move between releases, so
 * they are learnt at start-up from ops and tensors whose contents are known. */
#ifndef HOOKS_TORCH_LAYOUT_H
#define HOOKS_TORCH_LAYOUT_H

#include "hooks/torch/library.h"

/* c10::IValue */
struct value {
  union {
    struct tensor *tensor;
    const struct list *list;
    double real;
    int64_t integer;
    bool boolean;
  };
  uint32_t tag;
};

struct values {
  const struct value *begin, *end;
};

/* c10::detail::ListImpl */
struct list {
  void *head[2];
  struct values items;
};

#define INLINE_RANK 5

/* A run of fields of c10::TensorImpl. */
struct geometry {
  uint64_t rank;
  union {
    int64_t inline_numbers[2 * INLINE_RANK]; /* the shape, and from INLINE_RANK the strides */
    const int64_t *numbers;                  /* the shape, then the strides */
  };
  int64_t offset, element_count;
  uint16_t dtype;
  int8_t device, device_index;
  uint8_t flags[4]; /* the first says whether there is a device */
};

/* Offsets are in bytes. */
struct layout {
  size_t record_schema, record_inputs, record_outputs;
  uint32_t tensor_tag, real_tag, integer_tag, list_tag;
  size_t tensor_storage, tensor_geometry, tensor_keys;
  size_t storage_data, storage_bytes;
  uint64_t cpu_keys; /* the dispatch keys of a plain CPU tensor */
  size_t number_flag_byte;
  uint8_t number_flag; /* marks a Python number that was wrapped in a tensor */
  const void *tensor_methods;
  void **storage_methods;
};

extern struct layout layout;

#define FIELD(type, object, offset) (*(type const *)((const char *)(object) + (offset)))

/* Returns what could not be learnt, or NULL. */
const char *layout_learn(void);

/* Whether `pointer`, which may be wild, points to a dense tensor. Makes system calls. */
bool layout_is_dense_tensor(const void *pointer);

/* NULL for a scope or an autograd node, whose record holds its name where an op's holds this. */
static inline const void *record_schema(const struct record *record, const char *name) {
  const void *schema = FIELD(void *, record, layout.record_schema);
  return schema == name ? NULL : schema;
}

/* Valid only in the start callback. */
static inline struct values record_inputs(const struct record *record) {
  const struct value *first = FIELD(struct value *, record, layout.record_inputs);
  return (struct values){first, first + FIELD(size_t, record, layout.record_inputs + 8)};
}

static inline struct values record_outputs(const struct record *record) {
  return FIELD(struct values, record, layout.record_outputs);
}

/* Negative if there is none. */
static inline int64_t record_sequence_number(const struct record *record) {
  return FIELD(int64_t, record, layout.record_inputs - 8);
}

/* For an autograd node, the thread that made it; else 0. */
static inline uint64_t record_forward_thread(const struct record *record) {
  return FIELD(uint64_t, record, layout.record_outputs + 24);
}

#endif
