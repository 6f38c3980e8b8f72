/* Puts an origin into the form that is saved and shown. */
#ifndef AGENT_EXPLAIN_DESCRIBE_H
#define AGENT_EXPLAIN_DESCRIBE_H

#include "agent/blame/types.h"

/* The result has no sink, no path and unresolved frames. It lasts until the next call. Both need
 * LOCK_FINDINGS. */
struct finding *describe_origin(const struct origin *origin, uint32_t cause);
void describe_path(struct finding *finding, const struct trail *trail);

void describe_hops(struct finding *finding, const struct hop *hops, uint32_t count,
                   agent_site start);
/* Rewords the finding where the harm shows what kind of value it was. Call before describe_path. */
void describe_harm(struct finding *finding, const struct harm *harm);
void describe_epoch(struct finding *finding);

#endif
