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

/* For a view that an op has written or allocated. Its host has `owns_memory`. */
void addresses_note(const struct agent_host *host, const struct agent_view *view);
bool addresses_are_known(void);
/* Gives the live storage from `address` to its end: in its last shape if that is all of it, or
 * flat. */
bool addresses_find(uint64_t address, struct addressed_tensor *found);

#endif
