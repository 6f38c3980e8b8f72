/* Which storages hold non-finite values, and whose they are. Exact, unlike storages.h. */
#ifndef AGENT_BLAME_LINEAGE_H
#define AGENT_BLAME_LINEAGE_H

#include "agent/blame/state.h"
#include "agent/tensor/storages.h"

bool lineage_bucket_is_used(const struct agent_storage *storage);

/* Needs no lock. False means that the storage has no taint. */
static inline bool lineage_may_hold(const struct agent_storage *storage) {
  return atomic_load_explicit(&blame.values.taint_count, memory_order_relaxed) &&
         lineage_bucket_is_used(storage);
}

static inline bool lineage_may_hold_input(const struct agent_op *op) {
  for (uint32_t i = 0; i < op->input_count; i++)
    if (lineage_may_hold(&op->inputs[i].storage))
      return true;
  return false;
}

/* Records a write to `view`, taking over the taint's references. NULL records finite values. */
void lineage_write(const struct agent_view *view, struct taint *taint);
void lineage_forget(const struct agent_storage *storage);

/* The classes that `view` may hold. `exact` is set if it holds just those. */
unsigned lineage_classes(const struct agent_view *view, bool *exact);
/* How many non-finite elements it is known to hold, and their classes. 0 if that is not known. */
uint64_t lineage_exact_count(const struct agent_view *view, unsigned *classes);
/* The newest trail over `span` that is of `kind`, failing that of the other kind, or NULL. */
const struct trail *lineage_find(const struct agent_storage *storage, struct span span,
                                 unsigned kind);
bool lineage_is_patchy(const struct agent_storage *storage);

#endif
