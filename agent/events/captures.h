/* While a stream captures a CUDA graph, its ops do not run. Their scans become part of the graph,
 * and their events are kept here, for graph_launches.c to queue again at each launch. */
#ifndef AGENT_EVENTS_CAPTURES_H
#define AGENT_EVENTS_CAPTURES_H

#include "agent/events/queued.h"

struct captured_graph {
  atomic_int references;
  struct queued *first, *last;
  struct scan_graph scans;
  bool was_launched;
  void *last_stream;
};

/* Takes a reference over. The event's batch has been opened, and has a `capture`. */
void captures_add(struct queued *queued, const struct agent_host *host);
/* Returns whether a capture has taken the end of a step, which is then not to be counted now. */
bool captures_take_step(void);
/* In a very large graph, the slots that are left go to outputs. */
bool captures_have_room_for_operands(void);

/* A reference to what a handle runs, or NULL if that is not known. With LOCK_GRAPHS. */
struct captured_graph *captures_find(const void *handle);
void captures_release(struct captured_graph *graph);

#endif
