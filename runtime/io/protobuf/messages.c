#include "runtime/io/protobuf/messages.h"

#include <pthread.h>

Tf__Shape *shape_message_set(struct shape_message *message, const int64_t *lengths, size_t rank) {
  for (size_t axis = 0; axis < rank; axis++) {
    message->dims[axis] = (Tf__Dim){MESSAGE(tf__dim), .size = lengths[axis]};
    message->pointers[axis] = &message->dims[axis];
  }
  message->shape = (Tf__Shape){MESSAGE(tf__shape), .n_dims = rank, .dims = message->pointers};
  return &message->shape;
}

static uint32_t crc_table[256];

static void fill_crc_table(void) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; bit++)
      crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
    crc_table[byte] = crc;
  }
}

/* Passes bytes on to a file, and keeps their CRC-32C. */
struct sink {
  ProtobufCBuffer buffer;
  FILE *file;
  uint32_t crc;
};

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
  struct sink *sink = (struct sink *)buffer;
  for (size_t i = 0; i < size; i++)
    sink->crc = sink->crc >> 8 ^ crc_table[(sink->crc ^ bytes[i]) & 0xff];
  if (size)
    fwrite_unlocked(bytes, 1, size, sink->file);
}

static void end_with_crc(struct sink *sink) {
  uint32_t crc = ~sink->crc, masked = (crc >> 15 | crc << 17) + 0xA282EAD8;
  fwrite_unlocked(&masked, sizeof masked, 1, sink->file);
  sink->crc = UINT32_MAX;
}

void message_write_record(FILE *file, const ProtobufCMessage *message) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  struct sink sink = {{append}, file, UINT32_MAX};
  uint64_t size = protobuf_c_message_get_packed_size(message);
  pthread_once(&once, fill_crc_table);
  flockfile(file);
  append(&sink.buffer, sizeof size, (const uint8_t *)&size);
  end_with_crc(&sink);
  protobuf_c_message_pack_to_buffer(message, &sink.buffer);
  end_with_crc(&sink);
  funlockfile(file);
}

static void append_plainly(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
  if (size)
    fwrite(bytes, 1, size, ((struct sink *)buffer)->file);
}

void message_write(FILE *file, const ProtobufCMessage *message) {
  protobuf_c_message_pack_to_buffer(message, &(&(struct sink){{append_plainly}, file, 0})->buffer);
}
