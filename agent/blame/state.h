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
#define MAX_HELD 16
#define MAX_COPY_SOURCES 32

/* What a copy or a cast keeps of a tensor's non-finite values. */
struct bad_pattern {
  uint64_t elements, bad_count, first_position;
  unsigned classes;
  bool is_negative; /* the sign bit of the first, which a NaN has too */
};

enum blame_limit { LIMIT_MEMORY, LIMIT_TAINTS, LIMIT_CAUSES, LIMIT_FINDINGS, LIMIT_COUNT };

struct blame_state {
  struct moment now;
  /* From explain/, which knows the faults. */
  bool (*is_overflow)(const struct origin *origin);
  atomic_bool has_framework; /* one that has run an op, or that cannot be watched */
  /* How far training has got, in the order of judging. Every op keeps these, without the lock. */
  struct {
    _Atomic uint64_t passes, last_backward_op, last_update_op, last_update_step;
  } progress;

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
    struct copy_source {
      struct trail trail;
      struct bad_pattern pattern;
      uint64_t storage_id, order, step;
      _Atomic uintptr_t start, end; /* of its memory; `end` is 0 once that has been freed */
      bool was_tested;
    } sources[MAX_COPY_SOURCES];
    _Atomic uint64_t sources_noted;
    /* What the latest backward pass carried, which a loss scaler may be hiding. */
    struct trail last_backward;
    uint64_t last_backward_step;
    /* The last value that the program tested or read, which may be why it gives up. */
    struct {
      struct trail trail;
      uint64_t op_id, time_ns;
    } examined;
    struct stall {
      /* A bit for each recent pass, the newest lowest: it was dropped, and not for an overflow. */
      uint64_t dropped, dropped_for_good;
      struct trail trail; /* that the last one was dropped for */
      uint64_t op_id, pass;
      bool was_tested;
      double scale;
      uint64_t scale_fell_pass;
    } stall;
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
    _Atomic uint32_t
        retired; /* so many belong to an earlier cell of a notebook, and gain no more */
    struct root all[MAX_FINDINGS];
    atomic_bool awaits_outcome;
  } roots;
  struct {
    _Atomic size_t count;
    struct harm all[MAX_PENDING];
  } pending;
  struct {
    _Atomic size_t count, cleanups; /* the second counts those that wait UNLESS_CLEANED */
    struct held {
      enum { UNLESS_CLEANED, IF_TRAINED_ON, UNLESS_TRAINING } condition;
      struct harm harm;
      struct agent_storage storage;
      struct span span;
      bool is_cleaned;
      uint64_t pass;
    } all[MAX_HELD];
  } held;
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
