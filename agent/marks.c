#include "agent/marks.h"

#include "agent/blame/blame.h"
#include "agent/crash.h"
#include "agent/in_flight.h"
#include "agent/late/late.h"
#include "agent/life.h"
#include "agent/locks.h"
#include "agent/scan/scan.h"
#include "agent/trace/writer.h"
#include "agent/watch/debugger.h"
#include "common/base/log.h"
#include "common/base/memo.h"

#include <stdio.h>
#include <string.h>

#define MAX_NOTICES 256

static struct {
  _Atomic uint64_t start_ns, ops_before, bad_outputs;
  _Atomic double loss;
  atomic_bool has_loss;
} step;

/* Hashes of the hooks and warnings that the journal has. */
static _Atomic uint64_t notices[MAX_NOTICES];
static atomic_uint failed_checks;
AGENT_THREAD_LOCAL const struct agent_host *marks_last_host;
static const struct agent_host *_Atomic framework, *_Atomic library, *_Atomic last_host_of_calls;

static bool is_new_notice(enum record_kind kind, const char *what) {
  uint64_t key = hash_combine(hash_bytes(what, strlen(what)), kind) | 1;
  for (size_t i = 0; i < MAX_NOTICES; i++) {
    uint64_t held = atomic_load_explicit(&notices[i], memory_order_relaxed);
    if (!held && atomic_compare_exchange_strong(&notices[i], &held, key))
      return true;
    if (held == key)
      break;
  }
  return false;
}

static void list_host(const struct agent_host *host) {
  if (is_new_notice(RECORD_HOOK, host->name))
    trace_add(STREAM_JOURNAL, RECORD_HOOK, wire_notice, &(struct notice_record){host->name, ""});
}

void marks_note_host(const struct agent_host *host) {
  if (!marks_last_host)
    crash_prepare_thread();
  marks_last_host = host;
  *(host->is_library ? &library : &framework) = host;
  list_host(host);
}

void marks_note_host_of_calls(const struct agent_host *host) {
  if (last_host_of_calls == host)
    return;
  last_host_of_calls = host;
  list_host(host);
}

bool agent_has_framework(void) {
  return framework;
}

bool agent_thread_has_run_op(void) {
  return marks_last_host;
}

void agent_unwatched(const char *what, const char *remedy) {
  life_start();
  if (!is_new_notice(RECORD_UNWATCHED, what))
    return;
  trace_add_vital(RECORD_UNWATCHED, wire_notice, &(struct notice_record){what, remedy});
  log_message(LOG_WARNING, "not watching %s%s%s", what, is_set(remedy) ? "; " : "",
              is_set(remedy) ? remedy : "");
}

void agent_failed_check(agent_site site, const char *text) {
  char place[16];
  life_start();
  snprintf(place, sizeof place, "%u", (unsigned)site);
  /* Half of the notices are kept for warnings. */
  if (failed_checks >= MAX_NOTICES / 2)
    agent_unwatched("failed checks beyond the first 128 places", "they are on stderr");
  else if (is_new_notice(RECORD_FAILED_CHECK, place) && ++failed_checks)
    trace_add_vital(RECORD_FAILED_CHECK, wire_failed_check,
                    &(struct failed_check_record){trace_totals->steps, site, text});
}

void agent_trace_all(bool is_on) {
  life_traces_all = is_on;
}

void marks_note_bad_outputs(uint64_t count) {
  step.bad_outputs += count;
}

void marks_note_loss(const struct agent_view *loss) {
  static const int64_t first[MAX_RANK];
  if (view_elements(loss) != 1 || !view_is_readable(loss))
    return;
  guest_enter();
  step.loss = scan_element(loss, first);
  guest_leave();
  step.has_loss = true;
}

void marks_write_step(struct step_record *record) {
  blame_step_ends();
  record->bad_outputs = atomic_exchange(&step.bad_outputs, 0);
  record->has_loss = atomic_exchange(&step.has_loss, false);
  record->loss = step.loss;
  trace_add(STREAM_STEPS, RECORD_STEP, wire_step, record);
}

void agent_step(void) {
  if (!life_started)
    return;
  uint64_t now = trace_now(), ops = trace_totals->ops_seen;
  struct step_record record = {.step = trace_totals->steps++,
                               .start_ns = atomic_exchange(&step.start_ns, now)};
  /* Threads that end steps at once may swap their readings. */
  uint64_t ops_before = atomic_exchange(&step.ops_before, ops);
  record.duration_ns = now > record.start_ns ? now - record.start_ns : 0;
  record.ops = ops > ops_before ? ops - ops_before : 0;
  trace_take_phase_times(record.phase_ns);
  life_take_request(record.step + 1);
  if (late_is_busy())
    late_step(&record);
  else
    marks_write_step(&record);
  void (*callback)(uint64_t) = in_flight_on_step;
  if (callback)
    callback(record.step);
  if (settings.watches)
    debugger_step_ended(record.step);
}

void agent_scope_begin(agent_name name) {
  if (life_is_tracing())
    write_event(EVENT_SCOPE_BEGIN, (uint64_t[]){name}, 1);
}

void agent_scope_end(void) {
  if (life_is_tracing())
    write_event(EVENT_SCOPE_END, NULL, 0);
}

void marks_forget(void) {
  memset(&step, 0, sizeof step);
  memset(notices, 0, sizeof notices);
  failed_checks = 0;
  marks_last_host = NULL;
  last_host_of_calls = NULL;
}

void marks_list_hosts_again(void) {
  if (framework)
    list_host(framework);
  if (library)
    list_host(library);
}
