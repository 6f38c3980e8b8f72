#include "report/read/symbols.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_strings(const char *a, const char *b) {
  return strcmp(a ? a : "", b ? b : "");
}

/* A symbol starts with its raw frame, so a frame serves as the key. */
static int compare_frames(const void *left, const void *right) {
  const struct frame *a = left, *b = right;
  int order = COMPARE(a->offset, b->offset);
  order = order ? order : COMPARE(a->line, b->line);
  order = order ? order : COMPARE(a->role * 2 + a->guessed, b->role * 2 + b->guessed);
  order = order ? order : compare_strings(a->file, b->file);
  order = order ? order : compare_strings(a->function, b->function);
  return order ? order : compare_strings(a->module, b->module);
}

const struct symbol *symbols_add(struct symbols *symbols, const struct symbol_record *record) {
  size_t frame_bytes = record->resolved.count * sizeof(struct frame);
  struct symbol *symbol = allocate(sizeof *symbol + frame_bytes);
  symbol->raw = record->raw;
  symbol->count = record->resolved.count;
  memcpy(symbol->frames, record->resolved.frames, frame_bytes);
  *LIST_ADD(symbols->all) = symbol;
  tsearch(symbol, &symbols->tree, compare_frames);
  return symbol;
}

static void leave_alone(void *symbol) {
  (void)symbol;
}

void symbols_free(struct symbols *symbols) {
  tdestroy(symbols->tree, leave_alone);
  for (size_t i = 0; i < symbols->all.count; i++)
    free(symbols->all.items[i]);
  free(symbols->all.items);
  resolver_free(symbols->resolver);
}

static const struct symbol *find(struct symbols *symbols, const struct frame *raw) {
  if (raw->resolved || !frame_has_place(raw))
    return NULL;
  struct symbol **found = tfind(raw, &symbols->tree, compare_frames);
  if (found)
    return (*found)->count ? *found : NULL;
  if (!symbols->resolver)
    return NULL;
  static struct symbol_record record;
  record.raw = *raw;
  resolver_resolve(symbols->resolver, raw, &record.resolved);
  return symbols_add(symbols, &record);
}

void symbols_resolve_frame(struct symbols *symbols, struct frame *frame) {
  const struct symbol *symbol = find(symbols, frame);
  if (!symbol)
    return;
  uint32_t level = 0;
  while (level + 1 < symbol->count && symbol->frames[level].role != FRAME_USER)
    level++;
  *frame = symbol->frames[level];
}

/* CUDA's runtime is usually linked into the program, and nvcc puts two functions of its own between
 * it and the line with the <<<>>>. */
static void demote_cuda_runtime(struct stack *stack) {
  uint32_t end = 0;
  for (uint32_t i = 0; i < stack->count; i++) {
    const struct frame *frame = &stack->frames[i];
    if (!is_set(frame->module) || !is_set(frame->function))
      continue;
    if (strstr(frame->function, "__device_stub__"))
      end = i + 2;
    else if (!is_set(frame->file) && i >= end &&
             (starts_with(frame->function, "cuda") || starts_with(frame->function, "__cuda")))
      end = i + 1;
  }
  for (uint32_t i = 0; i < end && i < stack->count; i++)
    stack->frames[i].role = FRAME_SYSTEM;
}

void symbols_resolve_stack(struct symbols *symbols, struct stack *stack) {
  static struct stack raw;
  raw = *stack;
  stack->count = 0;
  for (uint32_t i = 0; i < raw.count; i++) {
    const struct symbol *symbol = find(symbols, &raw.frames[i]);
    uint32_t levels = symbol ? symbol->count : 1;
    for (uint32_t level = 0; level < levels && stack->count < STACK_MAX_FRAMES; level++)
      stack->frames[stack->count++] = symbol ? symbol->frames[level] : raw.frames[i];
  }
  demote_cuda_runtime(stack);
}

void symbols_resolve_finding(struct symbols *symbols, struct finding *finding) {
  symbols_resolve_stack(symbols, &finding->stack);
  for (uint32_t i = 0; i < finding->input_count; i++)
    symbols_resolve_frame(symbols, &finding->inputs[i].producer_source);
  for (uint32_t i = 0; i < finding->hop_count; i++)
    symbols_resolve_frame(symbols, &finding->path[i].source);
}
