/* What the hook knows of each live c10::StorageImpl. An entry ends with its storage, so a reused
 * address never inherits anything, and memory that no visible op made is known for that. */
#ifndef HOOKS_TORCH_STORAGES_H
#define HOOKS_TORCH_STORAGES_H

#include "agent/api/events.h"

struct known_storage {
  uint64_t generation : 32;
  uint64_t is_saved : 1; /* made inside a forward op, and first seen in the backward pass */
  uint64_t has_role : 1; /* which the agent has been told */
  uint64_t
      is_from_region : 1; /* seen inside compiled code, whose kernels may have written it since */
  uint64_t is_optimized : 1; /* an optimizer has been seen to hold it */
  uint64_t study : 16;       /* the number of the studied call that made it and did not return it */
};

/* Starts to watch storages die. */
bool torch_storages_start(void);

void torch_storages_watch_resizing(void *libtorch_python);

/* The host's own work evicts the tables, and this lets the waits for them overlap. */
void torch_storage_prefetch(const void *storage);
/* Adds the storage if it is new, and then sets *first_sight. */
struct known_storage torch_storage_see(const void *storage, bool *first_sight);
/* All zero if the storage has not been seen. */
struct known_storage torch_storage_find(const void *storage);
void torch_storage_update(const void *storage, struct known_storage known);

/* Whether PyTorch allocated the memory, and did not borrow it from an array or a file. */
bool torch_storage_owns_memory(const void *storage);
/* As agent_host.owns_memory. */
bool torch_storage_holds(const struct agent_view *view);

#endif
