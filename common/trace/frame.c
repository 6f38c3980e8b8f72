#include "common/trace/frame.h"

#include <inttypes.h>
#include <string.h>

void wire_frame(struct wire *wire, struct frame *frame) {
  wire_string(wire, &frame->file);
  wire_string(wire, &frame->function);
  wire_string(wire, &frame->text);
  wire_string(wire, &frame->module);
  wire_string(wire, &frame->build_id);
  wire_u64(wire, &frame->offset);
  wire_u32(wire, &frame->line);
  WIRE_BOUNDED(wire, frame->role, FRAME_SYSTEM);
  wire_bool(wire, &frame->inlined);
  wire_bool(wire, &frame->guessed);
  wire_bool(wire, &frame->resolved);
}

void wire_stack(struct wire *wire, struct stack *stack) {
  WIRE_BOUNDED(wire, stack->count, STACK_MAX_FRAMES);
  for (uint32_t i = 0; i < stack->count; i++)
    wire_frame(wire, &stack->frames[i]);
}

const struct frame *stack_source(const struct stack *stack) {
  for (uint32_t i = 0; i < stack->count; i++)
    if (stack->frames[i].role == FRAME_USER)
      return &stack->frames[i];
  return stack->count ? stack->frames : NULL;
}

const struct frame *stack_library(const struct stack *stack) {
  for (uint32_t i = 0; i < stack->count && stack->frames[i].role != FRAME_USER; i++)
    if (stack->frames[i].role == FRAME_LIBRARY)
      return &stack->frames[i];
  return NULL;
}

bool frame_has_place(const struct frame *frame) {
  return frame && (is_set(frame->file) || is_set(frame->module));
}

bool frame_same_place(const struct frame *a, const struct frame *b) {
  if (!frame_has_place(a) || !frame_has_place(b) || is_set(a->file) != is_set(b->file))
    return false;
  if (is_set(a->file))
    return a->line == b->line && !strcmp(a->file, b->file);
  return a->offset == b->offset && !strcmp(a->module, b->module);
}

const char *path_inside(const char *path, const char *base) {
  size_t length = strlen(base);
  bool inside = length > 1 && !strncmp(path, base, length) && path[length] == '/';
  return inside && path[length + 1] ? path + length + 1 : path;
}

void text_add_place(struct text *text, const struct frame *frame, const char *base) {
  if (!frame_has_place(frame)) {
    text_add(text, "an unknown line");
  } else if (is_set(frame->file)) {
    text_add_escaped(text, base ? path_inside(frame->file, base) : base_name(frame->file));
    text_addf(text, ":%" PRIu32, frame->line);
  } else {
    text_add_escaped(text, base_name(frame->module));
    text_addf(text, "+0x%" PRIx64, frame->offset);
  }
}

void text_add_frame(struct text *text, const struct frame *frame, const char *base) {
  text_add_place(text, frame, base);
  if (frame && is_set(frame->function)) {
    text_add(text, " in ");
    text_add_escaped(text, frame->function);
  }
}
