#include "agent/blame/hops.h"

#include <string.h>

void trail_add_hop(struct trail *trail, struct hop hop) {
  if (trail->hop_count == FINDING_MAX_HOPS) {
    struct hop *dropped = &trail->hops[FINDING_MAX_HOPS / 2],
               *last = &trail->hops[FINDING_MAX_HOPS - 1];
    dropped += dropped->made_nan;
    uint64_t omitted = (uint64_t)dropped[1].omitted_before + dropped->omitted_before + 1;
    dropped[1].omitted_before = omitted < UINT32_MAX ? omitted : UINT32_MAX;
    memmove(dropped, dropped + 1, (last - dropped) * sizeof *dropped);
    trail->hop_count--;
  }
  trail->hops[trail->hop_count++] = hop;
}
