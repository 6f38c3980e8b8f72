#include "agent/events/hosts.h"

#include "agent/api/device.h"
#include "agent/base/callbacks.h"
#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/blame/state.h"
#include "common/base/memo.h"

#include <string.h>

#define MAX_HOSTS 32

AGENT_THREAD_LOCAL const struct agent_host *hosts_last_on_thread;

static struct memo listed; /* by address and by name, since one hook may have several hosts */
static const struct agent_host *_Atomic reporters[MAX_HOSTS];
static struct agent_callback *_Atomic end_callbacks;

void hosts_list(const struct agent_host *host) {
  if (memo_find(&listed, (uintptr_t)host))
    return;
  memo_put(&listed, (uintptr_t)host, 1);
  if (memo_count(&listed, hash_bytes(host->name, strlen(host->name))) == 1)
    journal_add(RECORD_HOOK, wire_notice, &(struct notice_record){host->name, "", false});
}

void hosts_note_new(const struct agent_host *host) {
  if (!hosts_last_on_thread)
    lifecycle_announce_thread();
  hosts_last_on_thread = host;
  if (!host->is_library && !blame.has_framework)
    blame.has_framework = true;
  for (size_t i = 0; i < MAX_HOSTS && reporters[i] != host; i++)
    if (atomic_compare_exchange_strong(&reporters[i], &(const struct agent_host *){NULL}, host))
      break;
  hosts_list(host);
}

void agent_blind_to_framework(const char *what, const char *remedy) {
  blame.has_framework = true;
  agent_blind(what, remedy);
}

bool agent_has_framework(void) {
  return blame.has_framework;
}

bool agent_thread_has_run_op(void) {
  return hosts_last_on_thread;
}

void agent_on_end(struct agent_callback *callback) {
  callbacks_add(&end_callbacks, callback);
}

static void reset(enum reset_cause cause) {
  memo_clear(&listed);
  hosts_last_on_thread = NULL;
  if (cause != RESET_BY_FORK)
    return;
  memset(reporters, 0, sizeof reporters);
  end_callbacks = NULL;
}

/* After `tfc attach` comes back, threads that had run ops will not announce their hosts again. */
static void start(void) {
  for (size_t i = 0; i < MAX_HOSTS && reporters[i]; i++)
    hosts_list(reporters[i]);
}

static void end(void) {
  callbacks_run(&end_callbacks);
}

AGENT_PART(PART_HOSTS, .start = start, .reset = reset, .end = end);
