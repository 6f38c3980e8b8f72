#include "report/summary/summary.h"

#include "common/settings/options.h"
#include "report/cli/cli.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

uint64_t wall_time(const struct process *process, const struct finding *finding) {
  return process->info.start_ns + finding->time_ns;
}

/* A value that another rank sent is never the root. */
static int compare_findings(const struct process *a_process, const struct finding *a,
                            const struct process *b_process, const struct finding *b) {
  int order = COMPARE(a->origin == ORIGIN_RECEIVED, b->origin == ORIGIN_RECEIVED);
  order = order ? order : COMPARE(a->step, b->step);
  return order ? order : COMPARE(wall_time(a_process, a), wall_time(b_process, b));
}

static int compare_entries(const void *left, const void *right) {
  const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;
  if (a->escaped != b->escaped)
    return a->escaped ? -1 : 1;
  return compare_findings(a->process, &a->finding, b->process, &b->finding);
}

static void fold_in_tally(struct entry *entry, const struct tally_record *tally) {
  entry->count += tally->count ? tally->count : 1;
  entry->last_step = tally->last_step > entry->last_step ? tally->last_step : entry->last_step;
}

static void fold_in(struct entry *entry, struct process *process, const struct finding *finding,
                    const struct tally_record *tally) {
  struct outcome outcome = outcome_worse(entry->finding.outcome, finding->outcome);
  if (!entry->process || compare_findings(process, finding, entry->process, &entry->finding) < 0) {
    entry->process = process;
    entry->finding = *finding;
    entry->tally = *tally;
  }
  entry->finding.outcome = outcome;
  if (!entry->ranks.count || entry->ranks.items[entry->ranks.count - 1] != process->info.rank)
    *LIST_ADD(entry->ranks) = process->info.rank;
  entry->last_step = finding->step > entry->last_step ? finding->step : entry->last_step;
  fold_in_tally(entry, tally);
}

static struct entry *finding_like(const struct summary *summary, const struct finding *finding) {
  for (size_t i = 0; i < summary->findings.count; i++)
    if (finding_same_cause(&summary->findings.items[i]->finding, finding))
      return summary->findings.items[i];
  return NULL;
}

/* The entries that a process's findings went into, by their numbers there. */
struct own_finding {
  struct entry *entry;
  uint32_t cause;
};
typedef LIST(struct own_finding) own_findings;

static void add_findings(struct summary *summary, struct process *process, own_findings *own) {
  static struct finding finding;
  LIST_EACH (record, process->findings) {
    struct entry *entry = NULL;
    if (process_finding(process, *record, &finding) && finding.number <= SUMMARY_MAX_ORIGINS) {
      entry = finding_like(summary, &finding);
      if (!entry && summary->findings.count < SUMMARY_MAX_ORIGINS)
        entry = *LIST_ADD(summary->findings) = allocate(sizeof *entry);
    }
    if (!entry) {
      summary->may_miss_findings = true;
      continue;
    }
    struct tally_record tally = {0};
    if (finding.cause < process->causes.count)
      tally = process->causes.items[finding.cause].tally;
    if (!is_set(finding.scope) && is_set(tally.scope))
      finding.scope = tally.scope;
    fold_in(entry, process, &finding, &tally);
    *LIST_AT(*own, finding.number) = (struct own_finding){entry, finding.cause};
  }
}

static struct entry *origin_like(struct summary *summary, const struct finding *origin,
                                 const struct entry *root) {
  for (size_t i = 0; i < summary->origins.count; i++) {
    struct entry *entry = summary->origins.items[i];
    if (entry->root == root && !strcmp(entry->finding.op, origin->op) &&
        finding_same_cause(&entry->finding, origin))
      return entry;
  }
  if (summary->origins.count == SUMMARY_MAX_ORIGINS)
    return NULL;
  struct entry *entry = *LIST_ADD(summary->origins) = allocate(sizeof *entry);
  entry->root = root;
  summary->harmless_count += !root;
  return entry;
}

static void add_origins(struct summary *summary, struct process *process, own_findings *own) {
  static struct finding origin;
  LIST_EACH (cause, process->causes) {
    if (!cause->origin.at || !process_finding(process, cause->origin, &origin))
      continue;
    bool is_a_finding = false;
    LIST_EACH (finding, *own) {
      is_a_finding |= finding->entry && finding->cause == origin.cause;
    }
    if (is_a_finding)
      continue;
    uint32_t number = cause->tally.finding;
    struct entry *root = number < own->count ? own->items[number].entry : NULL;
    struct entry *same = finding_like(summary, &origin);
    if (same && !strcmp(same->finding.op, origin.op) && same->finding.phase == origin.phase) {
      fold_in_tally(same, &cause->tally);
      continue;
    }
    if (!is_set(origin.scope) && is_set(cause->tally.scope))
      origin.scope = cause->tally.scope;
    struct entry *entry = origin_like(summary, &origin, root ? root : same);
    if (!entry) {
      summary->origins_left_out++;
      continue;
    }
    fold_in(entry, process, &origin, &cause->tally);
    entry->escaped |= cause->tally.escaped;
  }
}

static void add_candidates(struct summary *summary, struct process *process) {
  static struct finding found;
  LIST_EACH (cause, process->candidates) {
    if (!cause->origin.at || !process_finding(process, cause->origin, &found))
      continue;
    candidate_take_name(&found);
    struct entry *entry = NULL;
    for (size_t i = 0; i < summary->candidates.count && !entry; i++) {
      const struct finding *other = &summary->candidates.items[i]->finding;
      if (!strcmp(other->fault, found.fault) && finding_same_cause(other, &found))
        entry = summary->candidates.items[i];
    }
    if (!entry && summary->candidates.count == SUMMARY_MAX_ORIGINS)
      continue;
    if (!entry)
      entry = *LIST_ADD(summary->candidates) = allocate(sizeof *entry);
    fold_in(entry, process, &found, &cause->tally);
  }
}

static void add_warnings(struct summary *summary, struct process *process) {
  static struct finding warning;
  LIST_EACH (record, process->warnings) {
    if (!process_finding(process, *record, &warning) || warning.origin < ORIGIN_SPIKE)
      continue;
    struct warning_note note = warning.number < process->warning_notes.count
                                   ? process->warning_notes.items[warning.number]
                                   : (struct warning_note){0};
    struct entry *entry = NULL;
    LIST_EACH (other, summary->warnings) {
      if (!strcmp((*other)->finding.fault, warning.fault) &&
          !strcmp((*other)->finding.op, warning.op) &&
          finding_same_cause(&(*other)->finding, &warning))
        entry = *other;
    }
    if (note.is_withdrawn || (!entry && summary->warnings.count == SUMMARY_MAX_ORIGINS))
      continue;
    if (!entry)
      entry = *LIST_ADD(summary->warnings) = allocate(sizeof *entry);
    warning.note = note.text;
    fold_in(entry, process, &warning, &(struct tally_record){.count = note.count});
  }
}

/* A NaN in a table enters once with the table, and again with the batch that holds its row. */
static void join_tables(struct summary *summary) {
  LIST_EACH (found, summary->findings) {
    const struct finding *finding = &(*found)->finding;
    LIST_EACH (each, summary->origins) {
      const struct finding *origin = &(*each)->finding;
      if ((*each)->root || !finding->sample.has_index || finding->origin != ORIGIN_ENTERED ||
          origin->origin != ORIGIN_ENTERED || origin->kind != finding->kind ||
          !origin->output.facts.rank ||
          (uint64_t)origin->output.facts.index[0] != finding->sample.index)
        continue;
      (*each)->root = *found;
      summary->harmless_count--;
    }
  }
}

static void add_totals(struct summary *summary, const struct process *process) {
  const struct totals *totals = &process->totals;
  summary->steps = totals->steps > summary->steps ? totals->steps : summary->steps;
  summary->failed_checks += process->failed_checks.count;
  summary->ops += totals->ops_traced;
  summary->ops_seen += totals->ops_seen;
  summary->dropped += totals->ops_dropped + process->ops_lost;
  summary->complete &= (process->state == PROCESS_ENDED || process->state == PROCESS_STOPPED) &&
                       !process->damage.count;
  summary->may_miss_findings |= process->journal_damaged;
  summary->checked |= process->info.check_mode != CHECK_OFF;
}

void summary_make(struct summary *summary, struct run *run) {
  *summary = (struct summary){.run = run, .complete = true};
  own_findings *own = allocate(run->processes.count * sizeof *own);
  for (size_t i = 0; i < run->processes.count; i++) {
    add_totals(summary, &run->processes.items[i]);
    add_findings(summary, &run->processes.items[i], &own[i]);
  }
  for (size_t i = 0; i < run->processes.count; i++) {
    add_origins(summary, &run->processes.items[i], &own[i]);
    add_candidates(summary, &run->processes.items[i]);
    add_warnings(summary, &run->processes.items[i]);
    free(own[i].items);
  }
  free(own);
  LIST_SORT(summary->findings, compare_entries);
  summary_join_workers(summary);
  LIST_SORT(summary->origins, compare_entries);
  summary_join_ranks(summary);
  LIST_SORT(summary->findings, compare_entries);
  LIST_SORT(summary->origins, compare_entries);
  LIST_SORT(summary->candidates, compare_entries);
  LIST_SORT(summary->warnings, compare_entries);
  join_tables(summary);
  struct hang hang;
  if (hang_find(&hang, run))
    *LIST_ADD(summary->hangs) = hang;
}

static int compare_growths(const void *a, const void *b) {
  return COMPARE(((const struct growth *)a)->soonest->overflow_step,
                 ((const struct growth *)b)->soonest->overflow_step);
}

void summary_find_growth(struct summary *summary, const struct growth *known) {
  summary->knows_growth = true;
  LIST_EACH (process, summary->run->processes) {
    struct growth growth;
    if (known && known->process == process)
      growth = *known;
    else
      growth_find(&growth, process);
    if (growth.trend_count)
      *LIST_ADD(summary->growths) = growth;
  }
  LIST_SORT(summary->growths, compare_growths);
}

const struct growth *summary_growth_before(const struct summary *summary,
                                           const struct entry *entry) {
  LIST_EACH (growth, summary->growths) {
    if (growth->process == entry->process && growth->ends_in_finding &&
        growth->end_step == entry->finding.step)
      return growth;
  }
  return NULL;
}

void entry_free(struct entry *entry) {
  free(entry->ranks.items);
  free(entry->receivers.items);
  free(entry);
}

static void free_entries(entry_list *entries) {
  for (size_t i = 0; i < entries->count; i++)
    entry_free(entries->items[i]);
  free(entries->items);
}

void summary_free(struct summary *summary) {
  free_entries(&summary->findings);
  free_entries(&summary->origins);
  free_entries(&summary->candidates);
  free_entries(&summary->warnings);
  free(summary->hangs.items);
  free(summary->growths.items);
}

bool process_choice_parse(struct process_choice *choice, const char *rank, const char *number) {
  *choice = (struct process_choice){.has_rank = rank, .has_number = number};
  return cli_count("rank", rank, UINT32_MAX, &choice->rank) &&
         cli_count("process", number, UINT32_MAX, &choice->number);
}

struct process *summary_choose_process(const struct summary *summary,
                                       struct process_choice choice) {
  for (size_t i = 0; i < summary->findings.count && !choice.has_number; i++) {
    struct process *process = summary->findings.items[i]->process;
    if (!choice.has_rank || process->info.rank == choice.rank)
      return process;
  }
  const struct run *run = summary->run;
  uint64_t rank = choice.has_rank ? choice.rank : run->processes.items[0].info.rank, count = 0;
  struct process *best = NULL;
  LIST_EACH (process, run->processes) {
    if (process->info.rank != rank)
      continue;
    if (choice.has_number ? count == choice.number : !best || process_is_busier(process, best))
      best = process;
    count++;
  }
  if (!best)
    cli_error("%s has %" PRIu64 " process%s of rank %" PRIu64 "; `tfc report` lists them all",
              run->folder, count, count == 1 ? "" : "es", rank);
  return best;
}
