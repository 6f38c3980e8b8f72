/* The first line of a report. */
#include "common/settings/options.h"
#include "report/summary/summary.h"

#include <inttypes.h>

static bool add_gap_in_process(struct text *text, const struct process *process) {
  if (process->info.check_mode == CHECK_OFF) {
    text_add(text, "TFC_CHECK_NUMERICS was off");
    return true;
  }
  LIST_EACH (notice, process->unwatched) {
    if (notice->is_blind) {
      text_add(text, "not watched: ");
      text_add_escaped(text, notice->what);
      return true;
    }
  }
  return false;
}

void text_add_doubt(struct text *text, const struct summary *summary) {
  const struct run *run = summary->run;
  if (run->missing_ranks.count) {
    text_addf(text, "%zu of %" PRIu32 " ranks left no trace here", run->missing_ranks.count,
              run->world_size);
    return;
  }
  if (run->missing_processes.count) {
    text_add(text, "the folder of a process is missing: ");
    text_add_escaped(text, run->missing_processes.items[0]);
    return;
  }
  LIST_EACH (process, run->processes) {
    if (add_gap_in_process(text, process))
      return;
  }
  if (summary->may_miss_findings)
    text_add(text, "the trace is damaged");
}

void text_add_exception(struct text *text, struct process *process) {
  const struct frame *source = process_source(process, process->exception.site);
  text_add(text, "died of ");
  text_add_escaped(text, process->exception.type);
  if (frame_has_place(source)) {
    text_add(text, " at ");
    text_add_place(text, source, process->info.directory);
  }
}

static void add_first_exception(struct text *text, const struct summary *summary) {
  LIST_EACH (process, summary->run->processes) {
    if (process->exception.type) {
      text_add(text, summary->run->processes.count > 1 ? "; a process " : "; it ");
      text_add_exception(text, process);
      return;
    }
  }
}

void text_add_verdict(struct text *text, const struct summary *summary) {
  size_t start = text->length, escaped = 0, unwatched = 0, shortages = 0, warnings = 0;
  LIST_EACH (growth, summary->growths) {
    warnings += growth_warns(growth);
  }
  for (size_t i = 0; i < summary->origins.count; i++)
    escaped += entry_has_escaped(summary->origins.items[i]);
  LIST_EACH (process, summary->run->processes) {
    unwatched += process->unwatched.count;
    shortages += process->shortages.count;
  }
  if (summary->findings.count)
    text_add_counted(text, summary->findings.count, "finding");
  else
    text_add(text, summary->checked && summary->ops_seen ? "no finding" : "nothing was checked");
  text_add(text, " in ");
  text_add_counted(text, summary->steps, "step");
  text_add(text, " (");
  text_add_counted(text, summary->ops_seen, "op");
  text_add(text, ")");
  if (summary->candidates.count) {
    if (!summary->ops_seen)
      text->data[text->length = start] = '\0';
    text_add(text, summary->ops_seen ? "; " : "");
    text_add_counted(text, summary->candidates.count, "candidate");
    text_add(text, " from traps");
  }
  const char *doubt = TEXT_OF(text_add_doubt, summary);
  if (*doubt)
    text_addf(text, "; %s", doubt);
  add_first_exception(text, summary);
  if (summary->failed_checks)
    text_addf(text, "; %zu of the program's checks failed", summary->failed_checks);
  LIST_EACH (hang, summary->hangs) {
    text_addf(text, "; it hangs on rank %" PRIu32, hang->missing_rank);
  }
  if (summary->warnings.count) {
    text_add(text, "; ");
    text_add_counted(text, summary->warnings.count, "warning");
  }
  if (warnings)
    text_add(text, "; values are growing toward overflow");
  if (shortages)
    text_add(text, "; it ran out of memory");
  if (escaped)
    text_add(text, "; the program read a non-finite value");
  if (unwatched && !*doubt)
    text_add(text, "; not everything was watched");
  if (!summary->complete)
    text_add(text, "; the trace is not complete");
}
