/* The trace of this process. Records gather in slots of the live file: one for the journal, one for
 * steps, and one for each thread. Whoever fills a slot compresses it and appends it to a file, so
 * the agent needs no thread of its own. */
#ifndef AGENT_TRACE_TRACE_H
#define AGENT_TRACE_TRACE_H

#include "agent/api/events.h"
#include "agent/trace/clock.h"
#include "agent/trace/store.h"
#include "common/base/system.h"
#include "common/trace/records.h"

struct slot {
  struct live_slot *live;
  uint32_t capacity; /* for records */
  uint32_t ops;      /* in this chunk; written by the slot's thread */
  uint32_t thread;
  bool taken;
  /* Events are stored as differences from the one before, which are 0 when a chunk opens. */
  uint64_t last_op, last_step, last_ns;
  _Atomic uint64_t phase_ns[PHASE_COUNT]; /* in the ops of all the threads that have had the slot */
};

extern AGENT_THREAD_LOCAL struct slot *trace_own_slot;

/* The trace closes by itself as the recording ends. Later records, but for vital ones, are dropped.
 */
void trace_open(struct process_record *process);

/* NULL if there is no live file. */
struct live_header *trace_live_header(void);

/* From a handler of SIGBUS. If the address is in the live file, it puts plain memory there and
 * returns true. */
bool trace_survive_fault(const void *address);

void trace_add_step(struct step_record *record);

/* The time spent in ops of each phase since the last call, over all threads. */
void trace_take_phase_times(uint64_t phase_ns[PHASE_COUNT]);

/* Gives this thread a slot. Returns NULL if there is no memory for one. */
struct slot *trace_take_slot(void);
/* Writes out the slot's chunk and opens a new one. */
void trace_turn_slot(struct slot *slot);

static inline void trace_prefetch(void) {
  if (!trace_own_slot)
    return;
  const struct live_slot *live = trace_own_slot->live;
  const uint8_t *next =
      live->records + atomic_load_explicit(&live->chunk.bytes, memory_order_relaxed);
  __builtin_prefetch(next, 1);
  __builtin_prefetch(next + 64, 1);
}

static inline struct slot *trace_slot(void) {
  return trace_own_slot ? trace_own_slot : trace_take_slot();
}

#endif
