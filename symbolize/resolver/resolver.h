/* Turns raw frames into files, lines and source text, with libdw. Only the tfc command links this.
 * It reads local files only: debuginfod is off. */
#ifndef SYMBOLIZE_RESOLVER_RESOLVER_H
#define SYMBOLIZE_RESOLVER_RESOLVER_H

#include "common/trace/frame.h"

struct resolver;

/* Relative script paths count from `directory`. A source file that changed after `started_ns`
 * (CLOCK_REALTIME) gives no text, as its lines may have moved. Returns NULL if memory has run out.
 */
struct resolver *resolver_new(const char *directory, uint64_t started_ns);
void resolver_free(struct resolver *resolver);

/* Gives one frame for each level of inlining, and at least one. A module that is missing or has
 * been rebuilt leaves its frame unresolved. The strings last as long as the resolver and `raw`. */
void resolver_resolve(struct resolver *resolver, const struct frame *raw, struct stack *resolved);

#endif
