/* The arguments of the op in flight, for `tfc repro`. */
#ifndef HOOKS_TORCH_CALL_TEXT_H
#define HOOKS_TORCH_CALL_TEXT_H

#include "agent/api/events.h"
#include "hooks/torch/layout.h"

/* The dispatcher frees its lists and strings before the op runs, so they are copied. A list is its
 * length and then its items. */
struct kept_arguments {
  struct value values[48];
  uint32_t count, argument_count; /* the second is 0 if they did not fit */
  bool has_live_tensors;
  char string[48];
};

void call_keep_arguments(struct kept_arguments *kept, struct values arguments, bool outlive_op);
/* A JSON list in the order of the schema. A tensor is {"input": N}, or {} if the op did not read
 * it, and what cannot be written is null. */
void call_write_json(const struct agent_op *op, struct text *json);

#endif
