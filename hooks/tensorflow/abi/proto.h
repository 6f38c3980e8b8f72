/* Reads the few parts of a serialised NodeDef or AttrValue that the hook needs. */
#ifndef HOOKS_TENSORFLOW_ABI_PROTO_H
#define HOOKS_TENSORFLOW_ABI_PROTO_H

#include "hooks/tensorflow/abi/api.h"

enum proto_field {
  NODE_DEF_NAME = 1,
  NODE_DEF_OP = 2,
  NODE_DEF_INPUT = 3,
  NODE_DEF_ATTR = 5,
  NODE_DEF_DEBUG_INFO = 6,
  DEBUG_INFO_NODE = 1,
  DEBUG_INFO_FUNCTION = 2,
  FUNCTION_DEF_NODE = 3,
  MAP_KEY = 1,
  MAP_VALUE = 2,
  LIST_TYPES = 6, /* a byte for each */
  ATTR_LIST = 1,
  ATTR_STRING = 2, /* in a list too */
};

/* The `nth` value of a field. `data` is NULL if there is none. */
struct tf_bytes proto_field(struct tf_bytes message, unsigned number, size_t nth);

/* The first, which it cuts from the message with all before it. */
struct tf_bytes proto_take(struct tf_bytes *message, unsigned number);

/* The AttrValue of this name. */
struct tf_bytes proto_attribute(struct tf_bytes node_def, const char *name);
bool proto_attribute_is_true(struct tf_bytes node_def, const char *name);
/* The AttrValue of the `nth` attribute, whatever its name. */
struct tf_bytes proto_nth_attribute(struct tf_bytes node_def, size_t nth);
/* The name of the `nth` function in an AttrValue, which may hold one or a list. */
struct tf_bytes proto_function(struct tf_bytes value, size_t nth);

struct tf_bytes bytes_of(const char *string);
/* Copies as much as fits, as a string. Returns `buffer`. */
char *bytes_copy(char *buffer, size_t capacity, struct tf_bytes bytes);
#define BYTES_COPY(array, bytes) bytes_copy(array, sizeof(array), bytes)

#endif
