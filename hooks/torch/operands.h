/* Reads an op's arguments and results into the views of its call. */
#ifndef HOOKS_TORCH_OPERANDS_H
#define HOOKS_TORCH_OPERANDS_H

#include "hooks/torch/layout.h"
#include "hooks/torch/threads.h"

/* The items of a list, or else the value itself. */
static inline struct values items_of(const struct value *value) {
  return value->tag == layout.list_tag ? value->list->items : (struct values){value, value + 1};
}

bool operands_include_wrapper(struct values arguments);
/* `outlive_op` says that the caller keeps the arguments alive until the op has ended. */
void operands_read_arguments(struct torch_thread *thread, struct values arguments, bool outlive_op);
/* What the op returned, then what it wrote. */
void operands_read_results(struct call *call, struct values results);
void operands_release(struct call *call);

#endif
