/* The data of the blame rule. docs/architecture.md follows one NaN through it. Everything in blame/
 * needs LOCK_BLAME unless it says otherwise, and nothing in it does I/O. */
#ifndef AGENT_BLAME_TYPES_H
#define AGENT_BLAME_TYPES_H

#include "agent/tensor/batches.h"
#include "agent/tensor/view.h"
#include "common/trace/finding.h"

#define ORIGIN_MAX_RIVALS 3

/* The present, for the op being judged. For a late op, that is when it was queued. */
struct moment {
  uint64_t step, op_id;
};

struct operand_evidence {
  struct operand_facts facts;
  agent_name name, producer;
  agent_site producer_site;
  bool was_f16;
  uint32_t position; /* of an input, among the op's */
  void *snapshot;    /* the elements in row-major order, or NULL */
};

struct evidence {
  struct evidence *older, *newer; /* among those whose snapshots may be dropped */
  size_t snapshot_bytes;          /* while it is among them */
  char *call;                     /* see agent_host.write_call; may be NULL */
  uint32_t input_count, scalar_count;
  double scalars[FINDING_MAX_SCALARS];
  struct operand_evidence output, inputs[];
};

/* The first op whose output grew far beyond its usual size while its inputs did not. */
struct surge_start {
  uint64_t op_id, step; /* 0 if there is none */
  agent_name op, forward, scope;
  agent_site site;
  enum phase phase;
  uint32_t absmax, usual; /* the bits of floats. The second is 0 if the op has no history. */
  uint32_t input_absmax;
  struct batch_row place;
};

/* Where a non-finite value came from, and what was seen there. */
struct origin {
  uint32_t references;
  enum origin_type type;
  enum value_class kind; /* 0 until memory that was not scanned turns out to be non-finite */
  struct agent_op_type op, forward;
  enum phase phase;
  uint64_t step, op_id, time_ns;
  agent_site site;
  struct agent_details details;
  struct collective collective;
  enum region_state region;
  bool is_mask;     /* an Inf put there on purpose: a NaN made from it is a birth */
  bool from_mask;   /* such a birth */
  uint32_t finding; /* see struct roots */
  uint64_t cause_key;
  /* Causes whose values met this one's and lost the blame to it. */
  uint64_t rivals[ORIGIN_MAX_RIVALS];
  struct evidence *evidence; /* may be NULL */
  const char *host;
  struct surge_start surge; /* that made an input of a birth large */
};

static inline struct origin *origin_retain(struct origin *origin) {
  if (origin)
    origin->references++;
  return origin;
}

/* A non-finite element of a view, as the scan found it. */
struct sighting {
  const struct agent_view *view;
  const struct census *census;
  enum value_class kind;
  bool is_output; /* else it was in an input before the op ran */
  bool from_mask;
};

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
  bool crossed_number; /* a number of the program's, which no hook can follow */
  bool may_be_missing; /* a guess, at NaNs that look like the missing values of a table */
  bool is_guessed;     /* they were copied out of sight, and may have been others */
  /* What the values have been part of. */
  bool in_model, in_loss, in_gradients, in_metric, in_state;
  agent_name state_name;
  struct batch_row place;  /* where they first were in a batch */
  uint64_t training_op_id; /* the last op on the way that was part of training, or 0 */
  struct hop hops[FINDING_MAX_HOPS];
};

/* The non-finite values that one write left in a storage. Either trail may have no origin. */
struct taint {
  struct span span;
  unsigned classes;
  bool intact; /* `classes` were measured, and nothing has been written over the span since */
  uint64_t bad_count; /* if intact */
  struct trail nan, inf;
};

/* A value has reached a sink, and no excuse holds. */
struct harm {
  struct harm *next;
  struct trail trail;
  enum sink sink;
  agent_name sink_name;
  struct moment moment;
  bool is_stored;         /* the state holds the value, and is not just about to */
  bool is_differentiated; /* the loss is, and was not just read */
};

/* The name of a row in the table of precedence or of excuses, and its reason in a user's words. */
struct rule {
  const char *name, *reason;
};

/* One op at one site, however often it is an origin. */
struct cause {
  struct tally_record tally;
  uint64_t posted_count, first_step;
  agent_name scope, sent_group;
  uint32_t root_of;
  int64_t allowance;
  uint64_t refilled_ns;
  /* In the outbox. */
  bool is_posted;
  struct cause *next_posted;
  struct origin *first_origin; /* until the journal has it */
};

/* What the rule remembers of a finding, to tell its consequences from other faults. */
struct root {
  bool is_overflow;
  bool reached_loss;
  uint64_t last_step, loss_step; /* in which it last reached a sink, and the loss */
  uint64_t state_op_id;          /* when it first reached lasting state; 0 if never */
  enum sink first_sink;
  /* Of the last loss that was differentiated: its origin's op id plus 1. 0 if there was none. */
  uint64_t differentiated_origin;
  bool has_stalled;
  struct outcome outcome;
  struct moment awaited_since; /* of a harm in training whose outcome is open; else zero */
  bool has_new_outcome;
};

/* An op with one of these gives a bad input a meaning, whatever its outputs hold. */
#define AGENT_OP_USES_VALUES (AGENT_OP_DECIDES | AGENT_OP_TESTS | AGENT_OP_CLAMPS)

/* Whether it takes the value's history to tell if there is harm. */
static inline bool sink_is_a_use(enum agent_sink_kind kind) {
  return kind >= AGENT_SINK_OUTPUT && kind <= AGENT_SINK_REFUSES_NAN;
}

/* The first of `classes`, with NaN before Inf. */
static inline enum value_class first_class(unsigned classes) {
  return classes & -classes;
}

#endif
