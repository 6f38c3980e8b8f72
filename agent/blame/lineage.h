/* Which storages hold non-finite values, and whose they are. Exact, unlike storages.h. */
#ifndef AGENT_BLAME_LINEAGE_H
#define AGENT_BLAME_LINEAGE_H

#include "agent/blame/origin.h"
#include "agent/scan/view.h"

struct hop {
  agent_name op;
  agent_site site;
  uint32_t omitted_before;
  uint8_t phase;
  bool made_nan;     /* out of an Inf */
  char symbol;       /* the arithmetic that did so, or 0 if it is not known */
  float left, right; /* and its operands */
};

/* An origin, and the ops that its values have passed through since. Owns a reference. */
struct trail {
  struct origin *origin;
  uint32_t hop_count;
  bool crossed_region; /* a compiled one, which may have dropped the values and made others */
  struct hop hops[FINDING_MAX_HOPS];
};

/* A long trail keeps both its ends, and the hop at which an Inf became a NaN. */
void trail_add_hop(struct trail *trail, struct hop hop);

/* What one write left in a storage. Either trail may have no origin. */
struct stain {
  struct span span;
  unsigned classes;
  bool intact; /* `classes` were measured, and nothing has been written over the span since */
  uint64_t bad_count; /* if intact */
  struct trail nan, inf;
};

extern _Atomic size_t lineage_stain_count;
bool lineage_bucket_is_used(const struct agent_storage *storage);

/* Needs no lock. False means that the storage has no stain. */
static inline bool lineage_may_hold(const struct agent_storage *storage) {
  return atomic_load_explicit(&lineage_stain_count, memory_order_relaxed) &&
         lineage_bucket_is_used(storage);
}

/* Records a write to `view`, taking over the stain's references. NULL records finite values. */
void lineage_write(const struct agent_view *view, struct stain *stain);
void lineage_forget(const struct agent_storage *storage);

/* The classes that `view` may hold. `exact` is set if it holds just those. */
unsigned lineage_classes(const struct agent_view *view, bool *exact);
/* How many non-finite elements it holds; UINT64_MAX if that is not known. */
uint64_t lineage_bad_count(const struct agent_view *view);
/* The newest trail over `span` that is of `kind`, failing that of the other kind, or NULL. */
const struct trail *lineage_find(const struct agent_storage *storage, struct span span,
                                 unsigned kind);
bool lineage_is_patchy(const struct agent_storage *storage);

/* In a forked child, if the table may be half changed. */
void lineage_abandon_all(void);

#endif
