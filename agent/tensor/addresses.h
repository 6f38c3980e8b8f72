/* Which tensor an address on a GPU belongs to. The driver knows only an allocator's whole segments.
 */
#ifndef AGENT_TENSOR_ADDRESSES_H
#define AGENT_TENSOR_ADDRESSES_H

#include "agent/api/events.h"

#define ADDRESS_MAX_RANK 4

struct addressed_tensor {
  const struct agent_host *host;
  struct agent_view view; /* without its shape */
  int64_t shape[ADDRESS_MAX_RANK];
};

/* Listing every output costs each op two cache misses. So after the first steps, that goes on only
 * in a program that has launched a kernel of its own. Allocations are always listed. */
extern atomic_bool addresses_were_used;

static inline bool addresses_are_complete(uint64_t step) {
  return step < 2 || atomic_load_explicit(&addresses_were_used, memory_order_relaxed);
}

/* For a view that an op has written or allocated. Its host has `owns_memory`. */
void addresses_note(const struct agent_host *host, const struct agent_view *view);
/* The last to have listed one, or NULL. */
extern const struct agent_host *_Atomic addresses_host;
/* Gives the live storage from `address` to its end: in its last shape if that is all of it, or
 * flat. */
bool addresses_find(uint64_t address, struct addressed_tensor *found);

#endif
