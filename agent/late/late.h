/* Ops on a device are judged late. Each is copied into one queue, with its scans left running on
 * its stream, and goes through the blame rule when their verdicts have come and all before it have
 * gone. Any thread that calls in moves the queue on.
 *
 * A call waits for the device only where TFC_CHECK_NUMERICS may have to stop the host, where the
 * CPU reads a non-finite value that a queued op wrote, and when the queue is full. */
#ifndef AGENT_LATE_LATE_H
#define AGENT_LATE_LATE_H

#include "agent/events.h"
#include "common/trace/records.h"

#include <stdatomic.h>

extern _Atomic size_t late_queued;
/* That of the last op to be queued; NULL in a process that has not used a GPU. */
extern const struct agent_host *_Atomic late_last_host;

/* While this holds, an event that bears on queued ops must queue behind them. */
static inline bool late_is_busy(void) {
  return atomic_load_explicit(&late_queued, memory_order_acquire);
}

/* Before the op runs: for an input on a device that no op has written.
 */
void late_input(const struct agent_op *op, const struct agent_view *input);
enum agent_verdict late_op(const struct agent_op *op);
enum agent_verdict late_sink(enum agent_sink_kind kind, const struct agent_op *reader,
                             const struct agent_view *view);
void late_step(const struct step_record *record);
/* Lets go of what the storage held, if it was on a device. */
void late_forget(const struct agent_storage *storage);

/* Waits until the op with this id has been judged. */
void late_wait_for_op(uint64_t id);
void late_wait_for_all(void);
/* At exit: judges all that is queued, after waiting some seconds at most for its scans. */
void late_finish(void);
/* In a forked child, where CUDA does not work. */
void late_after_fork(void);

#endif
