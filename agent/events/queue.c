#include "agent/events/queue.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/explain/findings.h"
#include "common/base/system.h"

#include <sched.h>
#include <stdlib.h>

/* A stream may be waiting for work that this very thread has yet to queue, so no wait is for ever.
 * These count from the last time that the queue moved. */
#define PATIENCE_NS 30000000000U
#define PATIENCE_AT_EXIT_NS 5000000000U
#define NAP_NS 20000

_Atomic size_t queue_length;

static struct queued *_Atomic oldest, *newest; /* changed under LOCK_QUEUE */
static _Atomic uint64_t added_count;           /* likewise */
static _Atomic uint64_t judged_count;
static _Atomic uint64_t stalled_at; /* judged_count + 1 when a wait last gave up */
static void (*_Atomic flush_backend)(void);
static atomic_bool is_judging, has_given_up;
static const char *_Atomic stop_message;

static struct queued *take_if_done(void) {
  struct queued *queued = oldest;
  if (!queued || !queued->is_enqueued ||
      (queued->batch.backend && !queued->batch.backend->poll(&queued->batch) && !has_given_up))
    return NULL;
  if (queued->next) {
    oldest = queued->next;
    return queued;
  }
  lock_take(LOCK_QUEUE);
  struct queued *next = queued->next;
  oldest = next;
  if (!next)
    newest = NULL;
  lock_drop(LOCK_QUEUE);
  return queued;
}

static void judge_what_is_done(void) {
  if (lock_any_held() || atomic_exchange(&is_judging, true))
    return;
  for (struct queued *queued; (queued = take_if_done());) {
    if (queued_judge(queued) == AGENT_STOP)
      stop_message = agent_stop_message();
    queued_release(queued);
    queue_length--;
    judged_count++;
  }
  is_judging = false;
}

/* Returns false if the queue has stalled before `count` events have been judged. */
static bool wait_for_count(uint64_t count, uint64_t patience_ns) {
  uint64_t seen = UINT64_MAX, moved_ns = 0;
  for (judge_what_is_done(); judged_count < count; judge_what_is_done()) {
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (judged_count != seen) {
      seen = judged_count;
      moved_ns = now;
    }
    if (stalled_at == seen + 1 || now - moved_ns > patience_ns || lock_any_held()) {
      stalled_at = seen + 1;
      agent_blind("some ops on a GPU (their scans did not finish)",
                  "look for a kernel that failed or a stream that hangs");
      return false;
    }
    guest_enter();
    if (flush_backend)
      flush_backend();
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    guest_leave();
  }
  return true;
}

/* Returns the event's position, counting from 1, or 0 if there is no room. */
static uint64_t append(struct queued *queued) {
  uint64_t position = 0;
  lock_take(LOCK_QUEUE);
  if (queue_length < QUEUE_MAX_LENGTH &&
      (!queued->batch.backend || queued->batch.backend->reserve(&queued->batch))) {
    queue_length++;
    *(newest ? &newest->next : &oldest) = queued;
    newest = queued;
    position = ++added_count;
  }
  lock_drop(LOCK_QUEUE);
  return position;
}

/* Judges all that is queued, after waiting some seconds at most for its scans. */
static void finish(void) {
  if (!queue_is_busy() || wait_for_count(added_count, PATIENCE_AT_EXIT_NS))
    return;
  has_given_up = true;
  judge_what_is_done();
}

/* The CUDA runtime tears its contexts down in a handler of its own, which this one precedes. */
static void finish_at_exit(void) {
  static atomic_bool is_registered;
  if (!is_registered && !atomic_exchange(&is_registered, true))
    atexit(finish);
}

bool queue_add(struct queued *queued, bool waits) {
  const struct backend *backend = queued->batch.backend;
  uint64_t position, judged = judged_count;
  if (backend && backend->flush && !flush_backend)
    flush_backend = backend->flush;
  while (!(position = append(queued)) && wait_for_count(judged + 1, PATIENCE_NS))
    judged = judged_count;
  if (backend) {
    finish_at_exit();
    backend->enqueue(&queued->batch, position);
  }
  if (position)
    queued->is_enqueued = true;
  else
    queued_release(queued);
  return wait_for_count(waits ? position : 0, PATIENCE_NS) && position;
}

enum agent_action queue_take_action(void) {
  const char *message = stop_message ? atomic_exchange(&stop_message, NULL) : NULL;
  if (message)
    findings_set_stop_message(message);
  return message ? AGENT_STOP : AGENT_GO_ON;
}

/* 0 if it has been judged. Only the thread that judges frees events, so this takes its turn. */
static uint64_t position_of_op(uint64_t id) {
  while (atomic_exchange(&is_judging, true))
    sched_yield();
  uint64_t position = judged_count, found = 0;
  for (const struct queued *queued = oldest; queued && !found; queued = queued->next)
    found = ++position * (queued->kind == QUEUED_OUTPUTS && queued->op.id == id);
  is_judging = false;
  return found;
}

void queue_wait_for_op(uint64_t id) {
  if (queue_is_busy() && !lock_any_held())
    wait_for_count(position_of_op(id), PATIENCE_NS);
}

void queue_wait_for_all(void) {
  if (queue_is_busy() && !lock_any_held())
    wait_for_count(added_count, PATIENCE_NS);
}

/* CUDA does not work in a forked child, so what its parent queued will never be answered. */
static void reset(enum reset_cause cause) {
  if (cause != RESET_BY_FORK)
    return;
  oldest = NULL;
  newest = NULL;
  queue_length = added_count = judged_count = stalled_at = 0;
  is_judging = has_given_up = false;
  stop_message = NULL;
}

AGENT_PART(PART_QUEUE, .reset = reset, .end = finish);
