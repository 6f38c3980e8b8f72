#include "runtime/io/event_file.h"

#include "runtime/io/protobuf/messages.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BUCKETS 30

static Tf__Event event_at(struct event_target target) {
  return (Tf__Event){MESSAGE(tf__event), .wall_time = target.wall_seconds, .step = target.step};
}

void event_write_version(struct event_target target) {
  Tf__Event event = event_at(target);
  event.file_version = "brain.Event:2";
  message_write_record(target.file, &event.base);
}

static void write_value(struct event_target target, const char *tag, Tf__Value value) {
  Tf__Event event = event_at(target);
  value.tag = (char *)tag;
  event.summary =
      &(Tf__Summary){MESSAGE(tf__summary), .n_values = 1, .values = (Tf__Value *[]){&value}};
  message_write_record(target.file, &event.base);
}

void event_write_scalar(struct event_target target, const char *tag, double value) {
  write_value(target, tag,
              (Tf__Value){MESSAGE(tf__value), .has_scalar = true, .scalar = (float)value});
}

void event_write_histogram(struct event_target target, const char *tag, const void *numbers,
                           size_t count, double (*at)(const void *numbers, size_t position)) {
  double limits[BUCKETS], buckets[BUCKETS] = {0};
  Tf__Histogram all = {MESSAGE(tf__histogram), .limits = limits, .buckets = buckets};
  for (size_t i = 0; i < count; i++) {
    double number = at(numbers, i);
    if (!isfinite(number))
      continue;
    all.min = all.count > 0 && all.min < number ? all.min : number;
    all.max = all.count > 0 && all.max > number ? all.max : number;
    all.count++, all.sum += number, all.sum_squares += number * number;
  }
  double width = all.max / BUCKETS - all.min / BUCKETS;
  size_t used = all.n_limits = all.n_buckets = width > 0 ? BUCKETS : 1;
  for (size_t i = 0; i < used; i++)
    limits[i] = i + 1 < used ? all.min + width * (double)(i + 1) : all.max;
  for (size_t i = 0; i < count; i++) {
    double number = at(numbers, i), position = width > 0 ? number / width - all.min / width : 0;
    if (isfinite(number))
      buckets[position >= (double)used ? used - 1 : position > 0 ? (size_t)position : 0]++;
  }
  write_value(target, tag, (Tf__Value){MESSAGE(tf__value), .histogram = &all});
}

void event_write_text(struct event_target target, const char *tag, const char *text) {
  Tf__Plugin plugin = {MESSAGE(tf__plugin), .name = "text"};
  Tf__Metadata metadata = {MESSAGE(tf__metadata), .plugin = &plugin};
  ProtobufCBinaryData string = {strlen(text), (uint8_t *)text};
  Tf__Shape scalar = TF__SHAPE__INIT;
  Tf__Tensor tensor = {MESSAGE(tf__tensor), .dtype = TF_STRING, .shape = &scalar, .n_strings = 1,
                       .strings = &string};
  write_value(target, tag,
              (Tf__Value){MESSAGE(tf__value), .tensor = &tensor, .metadata = &metadata});
}

void event_write_image(struct event_target target, const char *tag, struct event_media png) {
  Tf__Image image = {MESSAGE(tf__image),
                     (int32_t)png.length,
                     (int32_t)png.width,
                     png.channels,
                     {png.size, (uint8_t *)png.bytes}};
  write_value(target, tag, (Tf__Value){MESSAGE(tf__value), .image = &image});
}

void event_write_audio(struct event_target target, const char *tag, struct event_media wav) {
  Tf__Audio audio = {MESSAGE(tf__audio),
                     (float)wav.width,
                     wav.channels,
                     wav.length,
                     {wav.size, (uint8_t *)wav.bytes},
                     "audio/wav"};
  write_value(target, tag, (Tf__Value){MESSAGE(tf__value), .audio = &audio});
}

struct node_message {
  Tf__Node node;
  Tf__Attr attr, *attrs[1];
  Tf__AttrValue value;
  Tf__AttrList list;
  Tf__Shape *shapes[1];
  struct shape_message shape;
};

static Tf__Node *set_node(struct node_message *message, const struct graph_node *node) {
  message->shapes[0] =
      shape_message_set(&message->shape, node->shape, node->shape ? node->rank : 0);
  message->list = (Tf__AttrList){MESSAGE(tf__attr_list), .n_shapes = 1, .shapes = message->shapes};
  message->value = (Tf__AttrValue){MESSAGE(tf__attr_value), .list = &message->list};
  message->attr = (Tf__Attr){MESSAGE(tf__attr), "_output_shapes", &message->value};
  message->attrs[0] = &message->attr;
  message->node =
      (Tf__Node){MESSAGE(tf__node),      (char *)node->name,    (char *)node->op,
                 node->input_count,      (char **)node->inputs, .n_attrs = node->shape != NULL,
                 .attrs = message->attrs};
  return &message->node;
}

bool event_write_graph(struct event_target target, const struct graph_node *nodes, size_t count) {
  struct node_message *messages = calloc(count + 1, sizeof *messages);
  Tf__Graph graph = {MESSAGE(tf__graph), count, calloc(count + 1, sizeof *graph.nodes)};
  bool has_memory = messages && graph.nodes;
  for (size_t i = 0; has_memory && i < count; i++)
    graph.nodes[i] = set_node(&messages[i], &nodes[i]);
  Tf__Event event = event_at(target);
  event.graph = &graph;
  if (has_memory)
    message_write_record(target.file, &event.base);
  free(messages);
  free((void *)graph.nodes);
  return has_memory;
}
