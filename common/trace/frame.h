/* Stack frames as traces store them. Strings are borrowed; NULL and "" both mean absent. */
#ifndef COMMON_TRACE_FRAME_H
#define COMMON_TRACE_FRAME_H

#include "common/base/kinds.h"
#include "common/base/text.h"
#include "common/trace/wire.h"

#define STACK_MAX_FRAMES 96

struct frame {
  const char *file, *function;
  const char *text; /* the source line */
  const char *module, *build_id;
  uint64_t offset; /* of the instruction, as an address in the module's ELF file */
  uint32_t line;
  enum frame_role role;
  bool inlined;  /* into the next frame */
  bool guessed;  /* the line may be wrong */
  bool resolved; /* its symbols and source line have been looked up, whatever that gave */
};

struct stack {
  uint32_t count;
  struct frame frames[STACK_MAX_FRAMES]; /* innermost first */
};

static inline bool is_set(const char *string) {
  return string && *string;
}

void wire_frame(struct wire *wire, struct frame *frame);
void wire_stack(struct wire *wire, struct stack *stack);

/* The innermost frame of the user's code, failing that the innermost of all, or NULL. */
const struct frame *stack_source(const struct stack *stack);
/* The innermost library frame inside the user's innermost call, or NULL. */
const struct frame *stack_library(const struct stack *stack);

bool frame_has_place(const struct frame *frame);
/* Whether both are the same line, or the same instruction if there are no lines. */
bool frame_same_place(const struct frame *a, const struct frame *b);

/* `path` without the folder `base`, if it lies inside. */
const char *path_inside(const char *path, const char *base);
/* "examples/train.c:88" or "train+0x1a2b". With no `base` folder, only the file's name. */
void text_add_place(struct text *text, const struct frame *frame, const char *base);
/* "examples/train.c:88 in cross_entropy" */
void text_add_frame(struct text *text, const struct frame *frame, const char *base);

#endif
