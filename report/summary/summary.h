/* What a run amounts to, over all its processes. */
#ifndef REPORT_SUMMARY_SUMMARY_H
#define REPORT_SUMMARY_SUMMARY_H

#include "report/profile/growth.h"
#include "report/read/run.h"
#include "report/summary/hangs.h"

#define SUMMARY_MAX_ORIGINS 2000

/* A finding or an origin, with its repeats in other steps and processes folded in. */
struct entry {
  struct finding finding;
  struct process *process;         /* where it came first */
  LIST(uint32_t) ranks, receivers; /* on which it began, and the others that it reached */
  uint64_t count, last_step;
  struct tally_record tally; /* of the process where it came first */
  bool escaped;
  bool is_joined;           /* it did its harm on another rank, so no journal has it as a finding */
  bool is_from_worker;      /* likewise, it was born in a data loader's process */
  const struct entry *root; /* of an origin that is not harmless: the finding it belongs to */
};

typedef LIST(struct entry *) entry_list;

static inline bool entry_has_escaped(const struct entry *entry) {
  return entry->escaped && !entry->root;
}

void entry_free(struct entry *entry);
/* Of two that are poisoned, the earlier. */
static inline struct outcome outcome_worse(struct outcome a, struct outcome b) {
  return b.kind > a.kind || (b.kind == a.kind && b.step < a.step) ? b : a;
}

/* When it began, in a form that compares between processes. */
uint64_t wall_time(const struct process *process, const struct finding *finding);

struct summary {
  struct run *run;
  bool complete;          /* every process ended cleanly, and nothing is damaged */
  bool may_miss_findings; /* a journal is damaged */
  bool checked;           /* some process had checking on */
  uint64_t steps, ops, ops_seen, dropped;
  entry_list findings; /* root cause first */
  entry_list origins;  /* escaped ones first */
  entry_list warnings; /* of spikes and frozen weights, in order of time */
  LIST(struct hang) hangs;
  entry_list candidates; /* from traps, in order of time */
  size_t failed_checks, harmless_count, origins_left_out;
  bool knows_growth;
  LIST(struct growth) growths; /* of the processes that have any, the soonest to overflow first */
};

void summary_make(struct summary *summary, struct run *run);
/* Two parts of that. Findings are in order by then. */
void summary_join_workers(struct summary *summary);
void summary_join_ranks(struct summary *summary);
/* This takes a pass over every op. `known` may be that of one process already, or NULL. */
void summary_find_growth(struct summary *summary, const struct growth *known);
/* What led up to a finding, or NULL. */
const struct growth *summary_growth_before(const struct summary *summary,
                                           const struct entry *entry);
void summary_free(struct summary *summary);

struct process_choice {
  bool has_rank, has_number;
  uint64_t rank, number;
};

/* From the values of CLI_PROCESS_OPTIONS. Returns false after printing an error. */
bool process_choice_parse(struct process_choice *choice, const char *rank, const char *number);
/* Unless told, it takes the process of the first finding, or else the busiest of the lowest rank.
 * Returns NULL after printing an error. */
struct process *summary_choose_process(const struct summary *summary, struct process_choice choice);

/* "1 finding in 60 steps (3,120 ops)" */
void text_add_verdict(struct text *text, const struct summary *summary);
/* Why the run cannot vouch for having no finding, as in "JAX was not watched". Adds nothing if it
 * can. */
void text_add_doubt(struct text *text, const struct summary *summary);
/* "died of ValueError at train.py:12" */
void text_add_exception(struct text *text, struct process *process);

#endif
