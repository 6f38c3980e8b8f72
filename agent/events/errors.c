/* A program that ends with an error may do so because of a value that it has just looked at. */
#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/base/recording.h"
#include "agent/blame/blame.h"
#include "agent/events/queue.h"
#include "agent/explain/findings.h"
#include "agent/trace/clock.h"

#include <errno.h>
#include <stdio.h>

void agent_exception(const char *type, agent_site site, bool may_be_refusal) {
  lifecycle_start();
  int saved_errno = errno;
  journal_add_vital(RECORD_EXCEPTION, wire_exception, &(struct exception_record){type, site});
  queue_wait_for_all();
  findings_publish(blame_giving_up(may_be_refusal ? agent_name_of(type) : 0, trace_now()));
  errno = saved_errno;
}

static void end(void) {
  char how[32];
  if (process_totals->ending != ENDING_EXIT || !recording.exit_status)
    return;
  snprintf(how, sizeof how, "exit status %d", recording.exit_status);
  findings_publish(blame_giving_up(agent_name_of(how), trace_now()));
}

AGENT_PART(PART_EVENTS, .end = end);
