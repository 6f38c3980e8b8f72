/* An event in the queue, with copies of all that the hook owned. */
#ifndef AGENT_LATE_ENTRY_H
#define AGENT_LATE_ENTRY_H

#include "agent/late/scanner.h"
#include "common/trace/records.h"

#include <stdatomic.h>

enum entry_kind { ENTRY_INPUT, ENTRY_OP, ENTRY_SINK, ENTRY_STEP, ENTRY_FORGET };

struct entry {
  struct entry *_Atomic next;
  atomic_bool is_launched;
  enum entry_kind kind;
  struct scan_batch batch; /* it has no board if there is nothing to wait for */
  union {
    struct {
      struct agent_op op;
      struct agent_details details;
      enum agent_sink_kind sink;
    };
    struct step_record step;
    struct agent_storage forgotten;
  };
};

/* Both return NULL if memory has run out, and what they return is freed with free(). The second
 * leaves room for an order for each output, or one if there are none. */
struct entry *entry_new(enum entry_kind kind);
struct entry *entry_of_op(enum entry_kind kind, const struct agent_op *op);

/* Lineage on devices lags behind that on the CPU, while a host may use one id for both in turn. So
 * device storages have ids apart, and a queued op reads the CPU's through stand-ins. */
static inline struct agent_storage storage_on_device(struct agent_storage storage) {
  storage.id ^= (uint64_t)1 << 63;
  return storage;
}

#endif
