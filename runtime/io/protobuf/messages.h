/* Building and writing protobuf-c messages. */
#ifndef RUNTIME_IO_PROTOBUF_MESSAGES_H
#define RUNTIME_IO_PROTOBUF_MESSAGES_H

#include "runtime/io/protobuf/tensorflow.pb-c.h"

#include <stdbool.h>
#include <stdio.h>

/* Starts an initialiser, as in `Tf__Dim dim = {MESSAGE(tf__dim), .size = 3}`. */
#define MESSAGE(name) PROTOBUF_C_MESSAGE_INIT(&name##__descriptor)

enum { TF_FLOAT = 1, TF_DOUBLE = 2, TF_INT32 = 3, TF_STRING = 7, TF_BOOL = 10 };

#define SHAPE_MAX_RANK 16

/* It points into itself, so it cannot be copied. */
struct shape_message {
  Tf__Shape shape;
  Tf__Dim dims[SHAPE_MAX_RANK], *pointers[SHAPE_MAX_RANK];
};

Tf__Shape *shape_message_set(struct shape_message *message, const int64_t *lengths, size_t rank);

/* A failure to write shows in ferror(). The first frames the message as TensorFlow's files do. */
void message_write_record(FILE *file, const ProtobufCMessage *message);
void message_write(FILE *file, const ProtobufCMessage *message);

#endif
