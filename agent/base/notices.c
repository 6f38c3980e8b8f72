/* What the journal says once: the gaps in what is watched, and the program's failed checks. */
#include "agent/api/events.h"
#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/base/recording.h"
#include "common/base/log.h"
#include "common/base/memo.h"

#include <string.h>

/* Past these, one last notice says that there were more. */
#define MAX_GAPS 256
#define MAX_FAILED_CHECKS 128

static struct {
  struct memo said;
  atomic_uint gaps, failed_checks;
} notices;

static bool is_new(enum record_kind kind, uint64_t key) {
  key = hash_combine(key, kind);
  return !memo_find(&notices.said, key) && memo_count(&notices.said, key) == 1;
}

static void give_notice(const char *what, const char *remedy, bool is_blind) {
  lifecycle_start();
  if (notices.gaps > MAX_GAPS || !is_new(RECORD_UNWATCHED, hash_bytes(what, strlen(what))))
    return;
  unsigned earlier = notices.gaps++;
  if (earlier > MAX_GAPS)
    return;
  if (earlier == MAX_GAPS) {
    what = "more than the 256 things listed so far";
    remedy = "mend those, and run again to see the rest";
    is_blind = true;
  }
  journal_add_vital(RECORD_UNWATCHED, wire_notice, &(struct notice_record){what, remedy, is_blind});
  log_message(LOG_WARNING, "not watching %s%s%s", what, is_set(remedy) ? "; " : "",
              is_set(remedy) ? remedy : "");
}

void agent_unwatched(const char *what, const char *remedy) {
  give_notice(what, remedy, false);
}

void agent_blind(const char *what, const char *remedy) {
  give_notice(what, remedy, true);
}

void agent_failed_check(agent_site site, const char *text) {
  lifecycle_start();
  if (!is_new(RECORD_FAILED_CHECK, hash_combine(0, site)))
    return;
  if (notices.failed_checks++ >= MAX_FAILED_CHECKS)
    agent_unwatched("failed checks beyond the first 128 places", "they are on stderr");
  else
    journal_add_vital(RECORD_FAILED_CHECK, wire_failed_check,
                      &(struct failed_check_record){process_totals->steps, site, text});
}

static void reset(enum reset_cause cause) {
  (void)cause;
  memo_clear(&notices.said);
  notices.gaps = 0;
  notices.failed_checks = 0;
}

AGENT_PART(PART_EVENTS, .reset = reset);
