#include "agent/events/queue.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/events/backlog.h"
#include "agent/explain/findings.h"
#include "common/base/system.h"

#include <sched.h>
#include <stdlib.h>

/* A stream may be waiting for work that this very thread has yet to queue, so no wait is for ever.
 * These count from the last time that the queue moved. */
#define PATIENCE_NS 30000000000U
#define PATIENCE_AT_EXIT_NS 5000000000U
/* A nap takes far longer than it asks for, and a GPU that has been waited for stands idle. */
#define SPIN_NS 1000000
#define NAP_NS 20000

_Atomic size_t queue_length;

/* Any thread adds to this list, with no lock. Only the one that judges takes from it. */
static struct queued *_Atomic oldest, *_Atomic newest;
static _Atomic uint64_t added_count;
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
  oldest = NULL;
  if (atomic_compare_exchange_strong(&newest, &(struct queued *){queued}, NULL))
    return queued;
  oldest = queued; /* another thread is about to link its event to this one */
  return NULL;
}

void queue_move_on(void) {
  if (!queue_is_busy() || lock_any_held() || atomic_exchange(&is_judging, true))
    return;
  for (struct queued *queued; (queued = take_if_done());) {
    if (queued_judge(queued) == AGENT_STOP)
      stop_message = agent_stop_message();
    queued_release(queued);
    queue_length--;
    judged_count++;
  }
  atomic_store_explicit(&is_judging, false, memory_order_release);
}

/* Returns false if the queue has stalled before `count` events have been judged. */
static bool wait_for_count(uint64_t count, uint64_t patience_ns) {
  uint64_t seen = UINT64_MAX, moved_ns = 0;
  for (queue_move_on(); judged_count < count; queue_move_on()) {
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
    backlog_flush();
    guest_enter();
    if (flush_backend)
      flush_backend();
    if (now - moved_ns < SPIN_NS)
      sched_yield();
    else
      nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    guest_leave();
  }
  return true;
}

/* Returns a count of events that includes this one and all before it. */
static uint64_t append(struct queued *queued) {
  queue_length++;
  added_count++;
  struct queued *last = atomic_exchange(&newest, queued);
  atomic_store_explicit(last ? &last->next : &oldest, queued, memory_order_release);
  return added_count;
}

/* Judges all that is queued, after waiting some seconds at most for its scans. */
static void finish(void) {
  if (!queue_is_busy() || wait_for_count(added_count, PATIENCE_AT_EXIT_NS))
    return;
  has_given_up = true;
  queue_move_on();
}

/* The CUDA runtime tears its contexts down in a handler of its own, which this one precedes. */
static void finish_at_exit(void) {
  static atomic_bool is_registered;
  if (!is_registered && !atomic_exchange(&is_registered, true))
    atexit(finish);
}

bool queue_wait_for_one(void) {
  uint64_t judged = judged_count;
  return wait_for_count(judged + queue_is_busy(), PATIENCE_NS);
}

bool queue_add(struct queued *queued, bool waits) {
  const struct backend *backend = queued->batch.backend;
  if (backend && backend->flush && !flush_backend)
    flush_backend = backend->flush;
  while (queue_length >= QUEUE_MAX_LENGTH || (backend && !backend->reserve(&queued->batch))) {
    if (!queue_wait_for_one()) {
      queued_release(queued);
      return false;
    }
  }
  if (!backend)
    atomic_store_explicit(&queued->is_enqueued, true, memory_order_relaxed);
  uint64_t position = append(queued);
  if (backend) {
    finish_at_exit();
    backlog_add(queued);
  }
  return wait_for_count(waits ? position : 0, PATIENCE_NS);
}

void queue_add_launched(struct queued *queued) {
  finish_at_exit();
  queued->is_enqueued = true;
  append(queued);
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

bool agent_is_behind(void) {
  return queue_is_busy();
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
