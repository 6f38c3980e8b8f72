/* All that the blame rule remembers. */
#ifndef AGENT_BLAME_STATE_H
#define AGENT_BLAME_STATE_H

#include "agent/blame/types.h"
#include "common/base/memo.h"

#define LINEAGE_BUCKET_BITS 16
#define MAX_CAUSES 4096
#define MAX_FINDINGS 100
#define MAX_PENDING 16
#define MAX_NUMBERS 16

enum blame_limit { LIMIT_MEMORY, LIMIT_TAINTS, LIMIT_CAUSES, LIMIT_FINDINGS, LIMIT_COUNT };

struct blame_state {
  struct moment now;

  /* What a forked child keeps, as it has the tensors too. */
  struct {
    /* These two are read without the lock, only to see whether they are empty. */
    _Atomic size_t taint_count;
    struct lineage_node *_Atomic buckets[1 << LINEAGE_BUCKET_BITS];
    struct {
      struct evidence *oldest, *newest;
      size_t bytes;
    } snapshots;
    struct read_number {
      struct trail trail;
      unsigned classes;
      uint64_t step;
    } numbers[MAX_NUMBERS];
    /* What the latest backward pass carried, which a loss scaler may be hiding. */
    struct trail last_backward;
    uint64_t last_backward_step;
  } values;

  /* The rest goes with the journal, of which a child has its own. */
  struct {
    uint32_t count;
    struct cause all[MAX_CAUSES];
    struct memo ids;
  } causes;
  struct roots {
    /* An origin holds its finding's number plus `inherited`, so that a forked child can tell the
     * numbers of its parent from its own. */
    uint32_t count, inherited;
    struct root all[MAX_FINDINGS];
  } roots;
  struct {
    _Atomic size_t count;
    struct harm all[MAX_PENDING];
  } pending;
  struct outbox {
    atomic_bool has_news;
    uint64_t harms_posted;
    struct harm *first_harm, *last_harm;
    struct cause *first_cause, *last_cause;
    unsigned limits_met, limits_taken; /* a bit for each */
  } outbox;
};

extern struct blame_state blame;

#endif
