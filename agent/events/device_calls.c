/* Each event goes into the trace, and into a total for its name and place. Totals are in the
 * journal, so they cover every step, whatever TFC_STEPS and TFC_MAX_SIZE leave of the trace. */
#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/base/recording.h"
#include "agent/base/running_op.h"
#include "agent/events/hosts.h"
#include "agent/trace/clock.h"
#include "agent/trace/window.h"
#include "agent/trace/writer.h"
#include "common/base/memo.h"
#include "common/base/system.h"

#include <string.h>

#define RECENT_CALLS (1 << 18)

static struct total {
  atomic_bool is_named;
  struct device_total_record named;
  _Atomic uint64_t calls, timed, bytes, device_ns;
} totals[DEVICE_MAX_TOTALS];
static struct memo total_ids;
static _Atomic uint32_t total_count;

/* A correlation id above a total's index: timings come long after their calls. */
static _Atomic uint64_t recent_calls[RECENT_CALLS];

static struct total *total_for(struct device_total_record named) {
  uint64_t what = hash_combine(named.kind, (uint64_t)named.name << 32 | named.op);
  uint64_t key = hash_combine(what, named.site), id = memo_find(&total_ids, key);
  if (id)
    return &totals[id - 1];
  if (total_count >= DEVICE_MAX_TOTALS || (named.id = total_count++) >= DEVICE_MAX_TOTALS) {
    agent_unwatched("the totals of kernels beyond some 30,000 places",
                    "they are still in the trace");
    return NULL;
  }
  totals[named.id].named = named;
  /* If another thread has added the key meanwhile, this total stays unused. */
  id = memo_add(&total_ids, key, named.id + 1);
  totals[id - 1].is_named = true;
  return &totals[id - 1];
}

static void write_total(const struct total *total) {
  if (!total->is_named)
    return;
  struct device_total_record record = total->named;
  record.calls = total->calls;
  record.timed = total->timed;
  record.bytes = total->bytes;
  record.device_ns = total->device_ns;
  journal_add(RECORD_DEVICE_TOTAL, wire_device_total, &record);
}

/* So a killed run's totals are within a factor of four, in few records. */
static void count(struct total *total, _Atomic uint64_t *counter) {
  uint64_t now = ++*counter;
  if (!(now & (now - 1)) && __builtin_ctzll(now) % 2 == 0)
    write_total(total);
}

void agent_device_call(const struct agent_host *host, const struct agent_device_call *call) {
  lifecycle_start();
  hosts_list(host);
  struct agent_running_op op = running_op.id ? running_op : (struct agent_running_op){0};
  agent_site site = op.id ? op.site : call->site;
  struct total *total = total_for((struct device_total_record){
      .kind = call->kind, .name = call->name, .op = op.name, .site = site});
  if (total) {
    total->bytes += call->bytes;
    count(total, &total->calls);
  }
  if (total && call->correlation)
    recent_calls[call->correlation % RECENT_CALLS] =
        (uint64_t)call->correlation << 32 | (total - totals);
  if (window_has_step(process_totals->steps))
    write_device_call(call, site, op.id);
}

void agent_device_time(const struct agent_device_time *time) {
  if (!lifecycle_has_started)
    return;
  struct device_total_record named = {.kind = time->kind, .name = time->name};
  uint64_t recent = recent_calls[time->correlation % RECENT_CALLS];
  if (time->correlation && recent >> 32 == time->correlation) {
    const struct device_total_record *call = &totals[(uint32_t)recent].named;
    named.op = call->op;
    named.site = call->site;
    if (call->kind == time->kind)
      named.name = call->name;
  }
  struct total *total = total_for(named);
  if (total) {
    total->device_ns += time->duration_ns;
    count(total, &total->timed);
  }
  uint64_t opened_ns = clock_ns(CLOCK_REALTIME) - trace_now();
  if (window_has_step(process_totals->steps))
    write_device_time(time, time->start_ns > opened_ns ? time->start_ns - opened_ns : 0);
}

static size_t totals_in_use(void) {
  return total_count < DEVICE_MAX_TOTALS ? total_count : DEVICE_MAX_TOTALS;
}

static void end(void) {
  for (size_t i = 0; i < totals_in_use(); i++)
    write_total(&totals[i]);
}

static void reset(enum reset_cause cause) {
  (void)cause;
  memset(totals, 0, totals_in_use() * sizeof *totals);
  memo_clear(&total_ids);
  total_count = 0;
}

AGENT_PART(PART_EVENTS, .reset = reset, .end = end);
