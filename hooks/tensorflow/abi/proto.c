#include "hooks/tensorflow/abi/proto.h"

#include "common/trace/wire.h"

#include <string.h>

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

enum { ATTR_BOOL = 5, ATTR_FUNCTION = 10, LIST_FUNCTION = 9, FUNCTION_NAME = 1 };

/* The size of the value that follows a key, or SIZE_MAX if that cannot be told. */
static size_t value_size(struct wire *wire, unsigned encoding) {
  struct wire ahead = *wire;
  switch (encoding) {
  case VARINT:
    get_varint(&ahead);
    return ahead.at - wire->at;
  case FIXED64:
    return 8;
  case DELIMITED:
    return get_varint(wire);
  case FIXED32:
    return 4;
  default:
    return SIZE_MAX;
  }
}

struct tf_bytes proto_field(struct tf_bytes message, unsigned number, size_t nth) {
  if (!message.data)
    return message;
  for (struct wire wire = wire_reader(message.data, message.length); wire.at < wire.end;) {
    uint64_t key = get_varint(&wire);
    size_t size = value_size(&wire, key & 7);
    if (wire.failed || size > (size_t)(wire.end - wire.at))
      break;
    if (key >> 3 == number && nth-- == 0)
      return (struct tf_bytes){(const char *)wire.at, size};
    wire.at += size;
  }
  return (struct tf_bytes){0};
}

struct tf_bytes proto_take(struct tf_bytes *message, unsigned number) {
  struct tf_bytes value = proto_field(*message, number, 0);
  const char *rest = value.data ? value.data + value.length : NULL;
  *message = (struct tf_bytes){rest, rest ? message->data + message->length - rest : 0};
  return value;
}

struct tf_bytes proto_attribute(struct tf_bytes node_def, const char *name) {
  struct tf_bytes entry;
  for (size_t i = 0; (entry = proto_field(node_def, NODE_DEF_ATTR, i)).data; i++) {
    struct tf_bytes key = proto_field(entry, MAP_KEY, 0);
    if (key.data && key.length == strlen(name) && memcmp(key.data, name, key.length) == 0)
      break;
  }
  return proto_field(entry, MAP_VALUE, 0);
}

bool proto_attribute_is_true(struct tf_bytes node_def, const char *name) {
  struct tf_bytes value = proto_field(proto_attribute(node_def, name), ATTR_BOOL, 0);
  return value.length && value.data[0];
}

struct tf_bytes proto_nth_attribute(struct tf_bytes node_def, size_t nth) {
  return proto_field(proto_field(node_def, NODE_DEF_ATTR, nth), MAP_VALUE, 0);
}

struct tf_bytes proto_function(struct tf_bytes value, size_t nth) {
  struct tf_bytes function = proto_field(value, ATTR_FUNCTION, nth);
  if (!function.data)
    function = proto_field(proto_field(value, ATTR_LIST, 0), LIST_FUNCTION, nth);
  return proto_field(function, FUNCTION_NAME, 0);
}

struct tf_bytes bytes_of(const char *string) {
  return (struct tf_bytes){string, strlen(string)};
}

char *bytes_copy(char *buffer, size_t capacity, struct tf_bytes bytes) {
  size_t length = bytes.length < capacity ? bytes.length : capacity - 1;
  if (bytes.data)
    memcpy(buffer, bytes.data, length);
  buffer[length] = '\0';
  return buffer;
}
