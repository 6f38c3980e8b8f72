#include "agent/late/queue.h"

#include "agent/blame/findings.h"
#include "agent/late/judge.h"
#include "agent/late/late.h"
#include "agent/locks.h"
#include "common/base/system.h"

#include <sched.h>
#include <stdlib.h>

/* A stream may be waiting for work that this very thread has yet to queue, so no wait is for ever.
 * These count from the last time that the queue moved. */
#define PATIENCE_NS 30000000000U
#define PATIENCE_AT_EXIT_NS 5000000000U
#define NAP_NS 20000

_Atomic size_t late_queued;

static struct entry *_Atomic oldest, *newest; /* changed under LOCK_LATE */
static _Atomic uint64_t added_count;          /* likewise */
static _Atomic uint64_t judged_count;
static _Atomic uint64_t stalled_at; /* judged_count + 1 when a wait last gave up */
static atomic_bool is_judging, has_given_up;
static const char *_Atomic stop_message;

static struct entry *take_if_done(void) {
  struct entry *entry = oldest;
  if (!entry || !entry->is_launched ||
      (entry->batch.board && !scanner_is_done(&entry->batch) && !has_given_up))
    return NULL;
  if (entry->next) {
    oldest = entry->next;
    return entry;
  }
  lock_take(LOCK_LATE);
  struct entry *next = entry->next;
  oldest = next;
  if (!next)
    newest = NULL;
  lock_drop(LOCK_LATE);
  return entry;
}

static void judge_what_is_done(void) {
  if (lock_any_held() || atomic_exchange(&is_judging, true))
    return;
  for (struct entry *entry; (entry = take_if_done());) {
    if (judge_entry(entry) == AGENT_STOP)
      stop_message = agent_stop_message();
    free(entry);
    late_queued--;
    judged_count++;
  }
  is_judging = false;
}

/* Returns false if the queue has stalled before `count` entries have been judged. */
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
      agent_unwatched("some ops on a GPU (their scans did not finish)",
                      "look for a kernel that failed or a stream that hangs");
      return false;
    }
    guest_enter();
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    guest_leave();
  }
  return true;
}

/* Returns the entry's place, counting from 1, or 0 if there is no room. */
static uint64_t link_entry(struct entry *entry) {
  uint64_t place = 0;
  lock_take(LOCK_LATE);
  if (late_queued < QUEUE_MAX_ENTRIES && (!entry->batch.board || scanner_reserve(&entry->batch))) {
    late_queued++;
    *(newest ? &newest->next : &oldest) = entry;
    newest = entry;
    place = ++added_count;
  }
  lock_drop(LOCK_LATE);
  return place;
}

/* The CUDA runtime tears its contexts down in a handler of its own, which this one precedes. */
static void finish_at_exit(void) {
  static atomic_bool is_registered;
  if (!is_registered && !atomic_exchange(&is_registered, true))
    atexit(late_finish);
}

void queue_add(struct entry *entry, bool waits) {
  uint64_t place, judged = judged_count;
  while (!(place = link_entry(entry)) && wait_for_count(judged + 1, PATIENCE_NS))
    judged = judged_count;
  if (entry->batch.board) {
    finish_at_exit();
    if (place)
      scanner_launch(&entry->batch);
    scanner_close(&entry->batch);
  }
  if (place)
    entry->is_launched = true;
  else
    free(entry);
  wait_for_count(waits ? place : 0, PATIENCE_NS);
}

enum agent_verdict queue_take_verdict(void) {
  const char *message = stop_message ? atomic_exchange(&stop_message, NULL) : NULL;
  if (message)
    findings_set_stop_message(message);
  return message ? AGENT_STOP : AGENT_GO_ON;
}

/* 0 if it has been judged. Only the thread that judges frees entries, so this takes its turn. */
static uint64_t place_of_op(uint64_t id) {
  while (atomic_exchange(&is_judging, true))
    sched_yield();
  uint64_t place = judged_count, found = 0;
  for (const struct entry *entry = oldest; entry && !found; entry = entry->next)
    found = ++place * (entry->kind == ENTRY_OP && entry->op.id == id);
  is_judging = false;
  return found;
}

void late_wait_for_op(uint64_t id) {
  if (late_is_busy() && !lock_any_held())
    wait_for_count(place_of_op(id), PATIENCE_NS);
}

void late_wait_for_all(void) {
  if (late_is_busy() && !lock_any_held())
    wait_for_count(added_count, PATIENCE_NS);
}

void late_finish(void) {
  if (!late_is_busy() || wait_for_count(added_count, PATIENCE_AT_EXIT_NS))
    return;
  has_given_up = true;
  judge_what_is_done();
}

void late_after_fork(void) {
  lock_reset_after_fork(LOCK_LATE);
  oldest = NULL;
  newest = NULL;
  late_queued = added_count = judged_count = stalled_at = 0;
  is_judging = has_given_up = false;
  stop_message = NULL;
}
