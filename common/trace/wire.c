#include "common/trace/wire.h"

#include <string.h>

static bool has_room(struct wire *wire, uint64_t size) {
  if (!wire->failed && size <= (uint64_t)(wire->end - wire->at))
    return true;
  wire->failed = true;
  wire->at = wire->end;
  return false;
}

void wire_bytes(struct wire *wire, void *bytes, size_t size) {
  if (!has_room(wire, size)) {
    if (wire->reading)
      memset(bytes, 0, size);
    return;
  }
  memcpy(wire->reading ? bytes : wire->at, wire->reading ? wire->at : bytes, size);
  wire->at += size;
}

void wire_u64(struct wire *wire, uint64_t *value) {
  if (wire->reading) {
    *value = get_varint(wire);
    return;
  }
  uint8_t bytes[VARINT_MAX_BYTES];
  wire_bytes(wire, bytes, put_varint(bytes, *value) - bytes);
}

uint32_t wire_bounded(struct wire *wire, uint32_t value, uint32_t most) {
  uint64_t wide = value;
  wire_u64(wire, &wide);
  if (wide <= most)
    return (uint32_t)wide;
  has_room(wire, UINT64_MAX);
  return 0;
}

void wire_u32(struct wire *wire, uint32_t *value) {
  WIRE_BOUNDED(wire, *value, UINT32_MAX);
}

void wire_i64(struct wire *wire, int64_t *value) {
  uint64_t folded = zigzag(*value);
  wire_u64(wire, &folded);
  *value = unzigzag(folded);
}

void wire_bool(struct wire *wire, bool *value) {
  WIRE_BOUNDED(wire, *value, 1);
}

void wire_double(struct wire *wire, double *value) {
  wire_bytes(wire, value, sizeof *value);
}

void wire_string(struct wire *wire, const char **string) {
  if (!wire->reading) {
    const char *text = *string ? *string : "";
    wire_bytes(wire, (char *)text, strnlen(text, WIRE_MAX_STRING));
    wire_bytes(wire, &(char){'\0'}, 1);
    return;
  }
  size_t room = wire->end - wire->at;
  size_t length = strnlen((const char *)wire->at, room);
  *string = "";
  if (has_room(wire, length <= WIRE_MAX_STRING ? length + 1 : UINT64_MAX)) {
    *string = (const char *)wire->at;
    wire->at += length + 1;
  }
}
