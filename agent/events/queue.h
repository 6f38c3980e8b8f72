/* Events that involve a late back end wait in one queue, with their scans left running, and are
 * judged in order once their answers have come. Any thread that calls in moves the queue on.
 *
 * A call waits for the device only where TFC_CHECK_NUMERICS may have to stop the host, where the
 * CPU reads a non-finite value that a queued op wrote, at the end of a region that can be replayed,
 * and when the queue is full. */
#ifndef AGENT_EVENTS_QUEUE_H
#define AGENT_EVENTS_QUEUE_H

#include "agent/events/queued.h"

#define QUEUE_MAX_LENGTH 32768

extern _Atomic size_t queue_length;

/* While this holds, an event that bears on queued ops must queue behind them. */
static inline bool queue_is_busy(void) {
  return atomic_load_explicit(&queue_length, memory_order_acquire);
}

/* Takes a reference over, starts the scans, and judges what is ready. With `waits`, that includes
 * this event. Returns false if it was dropped, or was waited for in vain. */
bool queue_add(struct queued *queued, bool waits);
/* The same for an event whose scans are on their stream already. It judges nothing. */
void queue_add_launched(struct queued *queued);
/* Judges what is ready, and waits for nothing. */
void queue_move_on(void);
/* AGENT_STOP, once, if an event that has been judged asked for it. */
enum agent_action queue_take_action(void);

/* Waits until the op with this id has been judged. */
void queue_wait_for_op(uint64_t id);
void queue_wait_for_all(void);
/* Returns false if the queue has stalled. */
bool queue_wait_for_one(void);

#endif
