/* Puts an origin into the form that is saved and shown. */
#ifndef AGENT_BLAME_DESCRIBE_H
#define AGENT_BLAME_DESCRIBE_H

#include "agent/blame/lineage.h"

/* The result has no sink, no path and unresolved frames. It lasts until the next call. */
struct finding *describe_origin(const struct origin *origin);
void describe_path(struct finding *finding, const struct trail *trail);

#endif
