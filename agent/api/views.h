/* What a hook says of a tensor: where it is, what the op does with it, and what it is for. */
#ifndef AGENT_API_VIEWS_H
#define AGENT_API_VIEWS_H

#include "agent/api/names.h"

enum agent_view_flag {
  /* On an input: the op may write it in place, so the agent looks at it beforehand. Leave out
   * of the inputs what the op writes without reading, such as an out= argument. */
  AGENT_VIEW_MUTABLE = 1 << 0,
  /* On an input: the op may take its memory for an output, unless agent_host.retain is called. */
  AGENT_VIEW_REUSABLE = 1 << 1,
  /* On an input of a backward op: the forward op made it out of sight. Non-finite values in it are
   * blamed on those that the forward op read (see AGENT_OP_SAVES), or else on the op itself. */
  AGENT_VIEW_SAVED = 1 << 2,
  /* On an input or output: non-finite values that nothing else explains are a constant, put there
   * on purpose. With ENTERED, that holds only for an Inf. */
  AGENT_VIEW_MEANT = 1 << 3,
  /* On an output: it shares memory that exists already, and the op wrote nothing to it. */
  AGENT_VIEW_ALIAS = 1 << 4,
  /* On an output: the storage is new, even though the view may not cover all of it. */
  AGENT_VIEW_FRESH = 1 << 5,
  /* On an output: the op changed values that it had, and did not give it first ones. Its role says
   * whether that is a sink. List the old value as a MUTABLE input if it is at hand. An old value in
   * another storage is recognised by having the same `handle`. */
  AGENT_VIEW_UPDATED = 1 << 6,
  /* On an output: it can only be non-finite if output 0 is, which saves a scan. */
  AGENT_VIEW_FOLLOWS_FIRST = 1 << 7,
  /* On an output: the values come from outside any op (an array, a file, a feed, other ranks). */
  AGENT_VIEW_ENTERED = 1 << 8,
  /* On an output: allocated but not written. It is not scanned. With ENTERED: data that is too
   * large to scan, such as a mapped file. */
  AGENT_VIEW_UNWRITTEN = 1 << 9,
  /* On an output of a collective: other processes write it, perhaps later. It is not scanned. */
  AGENT_VIEW_RECEIVED = 1 << 10,
  /* On an output: a sink, for a host in which neither a loss nor the weights can be seen. */
  AGENT_VIEW_RESULT = 1 << 11,
  /* With RESULT: only a birth is a finding. A value that came in is marked `escaped`. */
  AGENT_VIEW_IF_BORN = 1 << 12,
  /* On an output from agent_channel: an input pipeline. Births pass through it, while data that
   * entered before it enters again where it comes out, at the line that takes the batch. */
  AGENT_VIEW_PIPELINE = 1 << 13,
  /* On an output on a GPU that is also a MUTABLE input: the op may only have read it. */
  AGENT_VIEW_PERHAPS_WRITTEN = 1 << 14,
};

/* What a storage is for. The first three are lasting state, so an update of one is a sink. */
enum agent_role {
  AGENT_ROLE_NONE,
  AGENT_ROLE_WEIGHT, /* or this rank's shard of one, or a variable that may be one */
  AGENT_ROLE_OPTIMIZER_STATE,
  AGENT_ROLE_BUFFER, /* running statistics and the like */
  AGENT_ROLE_LOSS_SCALE,
  AGENT_ROLE_METRIC,          /* only reports on the training, so a NaN in one does no harm */
  AGENT_ROLE_DROPPED_UPDATES, /* of a region's output: how many in a row a guard in it has dropped
                               */
};

/* Memory that views share. Addresses are reused, so identity is the pair (id, generation). */
struct agent_storage {
  uint64_t id;         /* usually an address; never 0 */
  uint64_t generation; /* a counter if the host has one, else any fingerprint of the storage */
  uint64_t bytes;
};

/* The agent's notes on a view for the length of one op. Hooks neither set nor read them. */
struct agent_view_notes {
  uint64_t producer;
  uint64_t bad_count;
  struct digest *digest;
  agent_name producer_name;
  agent_site producer_site;
  uint32_t absmax; /* the bits of a float32 */
  uint16_t producer_slot, flags;
  uint8_t knowledge, classes, role, batch;
};

struct agent_view {
  const void *data; /* the first element; readable from agent_op_begin to agent_op_end */
  const int64_t *shape;
  const int64_t *strides; /* in elements, of any sign; NULL if dense in row-major order */
  struct agent_storage storage;
  uint64_t offset;    /* of `data` in the storage, in bytes */
  const void *handle; /* the hook's own, for the callbacks of agent_host */
  void *stream;       /* on a GPU, the CUstream on which the op uses `data` */
  uint32_t rank;
  enum dtype dtype;
  enum device_type device;
  uint32_t device_index;
  uint32_t flags;
  /* For ops on lists of tensors: only inputs of an output's own group, or of group 0, can
   * explain it. An output of group 0 may come from any input. */
  uint32_t group;
  enum agent_role role; /* for this op; if there is none, that from agent_set_role holds */
  struct agent_view_notes notes;
};

/* Stands for a way by which values pass between ops unseen, such as a queue. As an output it takes
 * in what the op read, and as an input it explains what the op wrote. */
static inline struct agent_view agent_channel(uint64_t id, uint64_t generation) {
  return (struct agent_view){.dtype = DTYPE_CONTAINER, .storage = {id, generation, 0}};
}

static inline bool view_is_float(const struct agent_view *view) {
  return view->dtype >= DTYPE_F16 && view->dtype <= DTYPE_F8_E4M3FNUZ;
}

#endif
