/* TensorBoard's event files. Strings must be UTF-8. A failure to write shows in ferror(). Any
 * thread may write. It needs a build with protobuf-c. */
#ifndef RUNTIME_IO_EVENT_FILE_H
#define RUNTIME_IO_EVENT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Where an event goes, and when it happened. */
struct event_target {
  FILE *file;
  double wall_seconds;
  int64_t step;
};

void event_write_version(struct event_target target);
void event_write_scalar(struct event_target target, const char *tag, double value);
/* Of the finite ones among `count` numbers, which `at` gives. */
void event_write_histogram(struct event_target target, const char *tag, const void *numbers,
                           size_t count, double (*at)(const void *numbers, size_t position));
/* TensorBoard reads it as Markdown. */
void event_write_text(struct event_target target, const char *tag, const char *text);

struct event_media {
  const void *bytes; /* a whole PNG or WAV file */
  size_t size;
  int64_t length, width; /* rows and columns, or frames and samples per second */
  int channels;
};
void event_write_image(struct event_target target, const char *tag, struct event_media png);
void event_write_audio(struct event_target target, const char *tag, struct event_media wav);

/* A '/' in a name makes a scope. */
struct graph_node {
  const char *name, *op;
  const char *const *inputs; /* "node" or "node:1" */
  size_t input_count;
  const int64_t *shape; /* of its first output; NULL if there is none */
  size_t rank;
};

/* Returns false if memory has run out. */
bool event_write_graph(struct event_target target, const struct graph_node *nodes, size_t count);

#endif
