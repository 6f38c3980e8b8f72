/* Each event goes into the trace, and into a total for its name and place. Totals are in the
 * journal, so they cover every step, whatever TFC_STEPS and TFC_MAX_SIZE leave of the trace. */
#include "agent/device_events.h"

#include "agent/in_flight.h"
#include "agent/life.h"
#include "agent/marks.h"
#include "agent/trace/writer.h"
#include "common/base/memo.h"
#include "common/base/system.h"

#include <string.h>

#define RECENT_CALLS (1 << 18)

static struct total {
  _Atomic uint64_t key;
  atomic_bool is_named;
  struct device_total_record named;
  _Atomic uint64_t calls, timed, bytes, device_ns;
} totals[DEVICE_MAX_TOTALS];
static atomic_bool has_totals;

/* A correlation id above a total's index: timings come long after their calls. */
static _Atomic uint64_t recent_calls[RECENT_CALLS];

static struct total *total_for(struct device_total_record named) {
  enum { SLOTS_TRIED = 64 };
  uint64_t what = hash_combine(named.kind, (uint64_t)named.name << 32 | named.op);
  uint64_t key = hash_combine(what, named.site) | 1;
  for (size_t tried = 0; tried < SLOTS_TRIED; tried++) {
    struct total *total = &totals[(key / 2 + tried) % DEVICE_MAX_TOTALS];
    uint64_t held = total->key;
    if (!held && atomic_compare_exchange_strong(&total->key, &held, key)) {
      total->named = named;
      total->named.id = total - totals;
      total->is_named = has_totals = true;
      return total;
    }
    if (held == key)
      return total;
  }
  agent_unwatched("the totals of kernels beyond some 30,000 places", "they are still in the trace");
  return NULL;
}

static void write_total(const struct total *total) {
  if (!total->is_named)
    return;
  struct device_total_record record = total->named;
  record.calls = total->calls;
  record.timed = total->timed;
  record.bytes = total->bytes;
  record.device_ns = total->device_ns;
  trace_add(STREAM_JOURNAL, RECORD_DEVICE_TOTAL, wire_device_total, &record);
}

/* So a killed run's totals are within a factor of four, in few records. */
static void count(struct total *total, _Atomic uint64_t *counter) {
  uint64_t now = ++*counter;
  if (!(now & (now - 1)) && __builtin_ctzll(now) % 2 == 0)
    write_total(total);
}

void agent_device_call(const struct agent_host *host, const struct agent_device_call *call) {
  life_start();
  marks_note_host_of_calls(host);
  struct agent_running_op op = in_flight_op.id ? in_flight_op : (struct agent_running_op){0};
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
  if (life_traces_step(trace_totals->steps))
    write_device_call(call, site, op.id);
}

void agent_device_time(const struct agent_device_time *time) {
  if (!life_started)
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
  if (life_traces_step(trace_totals->steps))
    write_device_time(time, time->start_ns > opened_ns ? time->start_ns - opened_ns : 0);
}

void device_events_flush(void) {
  for (size_t i = 0; has_totals && i < DEVICE_MAX_TOTALS; i++)
    write_total(&totals[i]);
}

void device_events_forget(void) {
  if (has_totals)
    memset(totals, 0, sizeof totals);
  has_totals = false;
}
