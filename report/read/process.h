/* All that one process of a run left behind. Whatever cannot be read is listed under `damage`. */
#ifndef REPORT_READ_PROCESS_H
#define REPORT_READ_PROCESS_H

#include "common/trace/finding.h"
#include "report/read/chunks.h"
#include "report/read/events.h"
#include "report/read/symbols.h"

#include <stdio.h>

enum process_state {
  PROCESS_ENDED,
  PROCESS_STOPPED, /* by TFC_CHECK_NUMERICS */
  PROCESS_RUNNING,
  PROCESS_KILLED, /* or on another machine, where it may still be running */
  PROCESS_CRASHED,
  PROCESS_UNKNOWN, /* the end of its trace is missing */
};

struct op_in_flight {
  uint32_t thread, name, site;
  uint64_t step;
};

struct process_cause {
  struct wire origin; /* over its RECORD_ORIGIN, if that was read */
  struct tally_record tally;
};

typedef LIST(struct process_cause) cause_list;

struct process {
  char *folder;
  struct process_record info;
  enum process_state state;
  struct totals totals;
  LIST(struct notice_record) hooks, unwatched;
  LIST(struct wire) findings;    /* each over a RECORD_FINDING */
  cause_list causes, candidates; /* by id, as are the next two */
  LIST(const char *) names;
  LIST(struct wire) sites;
  LIST(struct device_total_record) device_totals; /* by id too */
  LIST(struct frame *) sources;                   /* by site, as far as they have been asked for */
  LIST(struct outcome_record) outcomes;           /* by finding */
  LIST(struct wire) warnings;                     /* each over a RECORD_WARNING */
  LIST(struct warning_note) warning_notes;        /* by number */
  struct live_activity activity;                  /* zeros if it has left no live file */
  bool shows_library_lines;                       /* see process_source */
  struct exception_record exception;              /* that it died of, if `type` is set */
  LIST(struct shortage_record) shortages;
  LIST(struct failed_check_record) failed_checks;
  struct symbols symbols;
  bool has_symbols_file;

  uint64_t ops_lost; /* to damage; known only if the ops were read */
  LIST(struct traced_op) last_ops;
  LIST(struct op_in_flight) in_flight;
  uint64_t step_summaries;
  struct step_record last_step;

  LIST(char *) damage;
  bool journal_damaged;
  uint32_t version;       /* of the format */
  uint32_t newer_version; /* likewise, if this release cannot read it */
  LIST(void *) owned;
};

struct process_reading {
  bool checks_ops; /* even for a process that ended cleanly, whose totals are on record */
  size_t last_ops; /* how many to keep; a process that did not end keeps a few anyway */
  bool skips_ops;  /* even then */
};

void process_read(struct process *process, const char *folder, struct process_reading reading);
void process_free(struct process *process);
/* Reads the journal alone. Free it as usual. */
void process_peek(struct process *process, const char *folder);
/* Whether it still exists on this machine, even if it has closed its trace. */
bool process_is_alive(const struct process_record *info);
/* A quick look, without the ops. If `start_ns` is given, it gets the process's start or 0. */
bool process_is_running(const char *folder, uint64_t *start_ns);

/* "" if the id is unknown. */
const char *process_name(const struct process *process, uint32_t id);
/* Resolved as far as possible; empty if the id is unknown. */
void process_site(struct process *process, uint32_t id, struct stack *stack);
/* The frame of the site that stack_source picks, remembered; it has no place if there is none. With
 * `shows_library_lines` it is the line of a library inside that, if there is one. */
const struct frame *process_source(struct process *process, uint32_t site);
void process_show_library_lines(struct process *process);
/* NULL unless the process ran on this machine, and the file has not changed since. */
FILE *process_open_source(const struct process *process, const char *name);
/* Returns false if the record is not valid. */
bool process_finding(struct process *process, struct wire record, struct finding *finding);

/* Reads the step summaries again, in the order of their files. */
void process_visit_steps(const struct process *process,
                         void (*visit)(const struct step_record *step, void *context),
                         void *context);
/* Likewise its events. */
void process_visit_events(const struct process *process, struct event_visitor visitor);
/* Returns false if the step has no summary. */
bool process_step(const struct process *process, uint64_t step, struct step_record *record);
bool process_shares_host(const struct process *process, const struct process *other);
bool process_is_child_of(const struct process *process, const struct process *parent);
/* Tells a trainer from its helpers: by steps, and then by ops. */
bool process_is_busier(const struct process *process, const struct process *other);

const char *process_state_name(enum process_state state);

#endif
