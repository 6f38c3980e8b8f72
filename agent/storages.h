/* A cache of what is known of each storage: which op last wrote it, and whether it is clean. It
 * takes no lock. Losing an entry costs a scan and a producer's name, never a finding: non-finite
 * values are followed by blame/lineage.h, which is exact. */
#ifndef AGENT_STORAGES_H
#define AGENT_STORAGES_H

#include "agent/events.h"

enum storage_mark {
  STORAGE_KNOWN = 1 << 0,
  STORAGE_WAS_F16 = 1 << 1, /* cast from float16, so small values have been flushed to zero */
  VIEW_SCANNED = 1 << 2,    /* only in the notes of a view: they come from a scan during this op */
};

struct storage_facts {
  uint64_t producer; /* an op id; 0 if no op wrote it */
  agent_name producer_name;
  agent_site producer_site;
  uint32_t absmax; /* a bound on the whole storage, if `knowledge` says so */
  uint16_t producer_slot;
  uint8_t dtype;
  uint8_t knowledge : 4; /* of the whole storage; KNOWN_NOTHING unless all of it is finite */
  uint8_t marks : 4;
};

/* All zero if the storage is not in the cache. */
struct storage_facts storages_get(const struct agent_storage *storage);
void storages_put(const struct agent_storage *storage, const struct storage_facts *facts);
/* Removes the storage, and returns what storages_get would have. */
struct storage_facts storages_take(const struct agent_storage *storage);

#endif
