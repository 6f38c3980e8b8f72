/* Where a non-finite value came from, and what was seen there. Everything in blame/ needs
 * LOCK_BLAME unless it says otherwise. */
#ifndef AGENT_BLAME_ORIGIN_H
#define AGENT_BLAME_ORIGIN_H

#include "agent/events.h"
#include "common/trace/finding.h"

#define ORIGIN_MAX_RIVALS 3

/* The present, for the op being judged. For one on a device, that is when it was queued. */
extern struct moment { uint64_t step, op_id; } blame_moment;

struct witness {
  struct operand_facts facts;
  agent_name name, producer;
  agent_site producer_site;
  bool was_f16;
  void *snapshot; /* the elements in row-major order, or NULL */
};

struct evidence {
  struct evidence *older, *newer; /* among those that hold snapshots */
  size_t snapshot_bytes;
  uint32_t input_count, scalar_count;
  double scalars[FINDING_MAX_SCALARS];
  struct witness output, inputs[];
};

struct origin {
  uint32_t references;
  enum origin_type type;
  enum value_class kind; /* 0 until memory that was not scanned turns out to be non-finite */
  struct agent_op_type op, forward;
  enum phase phase;
  uint64_t step, op_id, time_ns;
  agent_site site;
  struct agent_details details;
  bool is_mask;     /* an Inf put there on purpose: a NaN made from it is a birth */
  bool from_mask;   /* such a birth */
  uint32_t finding; /* see findings.c */
  uint64_t cause_key;
  /* Causes whose values met this one's and lost the blame to it. */
  uint64_t rivals[ORIGIN_MAX_RIVALS];
  struct evidence *evidence; /* may be NULL */
};

/* A non-finite element of a view, as the scan found it. */
struct sighting {
  const struct agent_view *view;
  const struct census *census;
  enum value_class kind;
  bool is_output; /* else it was in an input before the op ran */
  bool from_mask;
};

/* Both return one reference, or NULL if memory has run out. The first gathers evidence; the second
 * is for memory that is not scanned. */
struct origin *origin_of_sighting(const struct agent_op *op, enum origin_type type,
                                  const struct sighting *sighting);
struct origin *origin_of_memory(const struct agent_op *op, enum origin_type type);
/* Tells an origin of the second sort what its memory turned out to hold. */
void origin_confirm(struct origin *origin, enum value_class kind);

struct origin *origin_retain(struct origin *origin);
void origin_release(struct origin *origin);

/* Whether `a` has the better claim to the blame when both explain a value. */
bool origin_outranks(const struct origin *a, const struct origin *b);
void origin_add_rival(struct origin *winner, const struct origin *loser);

#endif
