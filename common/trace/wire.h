/* The encoding of records. One function describes a record for both directions: each call below
 * writes its field, or fills it in if the wire is reading. After an overrun or a value out of
 * range, `failed` is set and reads give zeros. */
#ifndef COMMON_TRACE_WIRE_H
#define COMMON_TRACE_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VARINT_MAX_BYTES 10
/* Longer strings are cut when written. */
#define WIRE_MAX_STRING 4095

struct wire {
  uint8_t *at, *end;
  bool reading, failed;
};

static inline struct wire wire_writer(void *buffer, size_t capacity) {
  return (struct wire){buffer, (uint8_t *)buffer + capacity, false, false};
}

static inline struct wire wire_reader(const void *bytes, size_t size) {
  return (struct wire){(uint8_t *)bytes, (uint8_t *)bytes + size, true, false};
}

/* Whether a record that is being read is of a version that lacks the fields to come. */
static inline bool wire_has_ended(const struct wire *wire) {
  return wire->reading && wire->at == wire->end;
}

void wire_u64(struct wire *wire, uint64_t *value);
void wire_u32(struct wire *wire, uint32_t *value);
void wire_i64(struct wire *wire, int64_t *value);
void wire_bool(struct wire *wire, bool *value);
void wire_double(struct wire *wire, double *value);
void wire_bytes(struct wire *wire, void *bytes, size_t size);
/* A string that was read points into the wire's buffer and is never NULL. */
void wire_string(struct wire *wire, const char **string);
/* For counts and enums: returns the value, which may be at most `most`. */
uint32_t wire_bounded(struct wire *wire, uint32_t value, uint32_t most);
#define WIRE_BOUNDED(wire, field, most) ((field) = wire_bounded(wire, field, most))

/* Unchecked forms, for the path that every op takes. */

static inline uint8_t *put_varint(uint8_t *at, uint64_t value) {
  for (; __builtin_expect(value >= 0x80, 0); value >>= 7)
    *at++ = (uint8_t)value | 0x80;
  *at++ = (uint8_t)value;
  return at;
}

static inline uint64_t zigzag(int64_t value) {
  return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline int64_t unzigzag(uint64_t value) {
  return (int64_t)(value >> 1) ^ -(int64_t)(value & 1);
}

static inline uint64_t get_varint(struct wire *wire) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && wire->at < wire->end; shift += 7) {
    uint8_t byte = *wire->at++;
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80)
      return value;
  }
  wire->failed = true;
  wire->at = wire->end;
  return 0;
}

#endif
