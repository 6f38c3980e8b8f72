/* The records of the journal, steps and symbols streams, except findings (see finding.h). Each
 * wire_ function takes its record as void *, so that any of them can be a record_codec. */
#ifndef COMMON_TRACE_RECORDS_H
#define COMMON_TRACE_RECORDS_H

#include "common/trace/frame.h"
#include "common/trace/trace_format.h"

typedef void record_codec(struct wire *wire, void *record);

/* Writes the kind, the length and the fields. Returns false if they do not fit. */
bool record_write(struct wire *wire, enum record_kind kind, record_codec *codec, void *record);
/* Takes the next record, giving a wire over its fields. Returns false at the end or on damage. */
bool record_next(struct wire *wire, enum record_kind *kind, struct wire *fields);

struct process_record {
  const char *run_id, *host, *command, *directory;
  uint64_t pid, parent_pid;
  uint64_t start_ticks; /* the kernel's start time, which tells a reused pid from this process */
  uint64_t start_ns;    /* on CLOCK_REALTIME; every other time in the trace counts from here */
  uint64_t first_step, last_step; /* the TFC_STEPS window */
  uint32_t rank, check_mode, scan_mode;
  /* Since version 2. See struct job. */
  uint64_t job_key;
  uint32_t world_size;
};
record_codec wire_process;

/* The process has learnt its place in a job since its first record. */
struct rank_record {
  uint32_t rank, world_size;
};
record_codec wire_rank;

struct name_record {
  uint32_t id;
  const char *text;
};
record_codec wire_name;

/* A native frame has a module, a build id and an offset; a script's has a file, a function and a
 * line. The strings are name ids. */
struct site_frame {
  uint64_t position;
  uint32_t container, label;
  uint32_t text; /* since version 4: the line itself, if it is in no file */
  uint8_t role;
  bool native, guessed;
};

#define SITE_MAX_FRAMES 64

struct site_record {
  uint32_t id, count;
  struct site_frame frames[SITE_MAX_FRAMES];
};
record_codec wire_site;

struct frame site_frame_expand(const struct site_frame *frame, const char *container,
                               const char *label, const char *text);

/* RECORD_HOOK holds a hook's name in `what`. */
struct notice_record {
  const char *what, *remedy;
  bool is_blind; /* harm could go unseen. Before version 3, every notice counts as such. */
};
record_codec wire_notice;

/* When a cause's values went into collectives. */
struct sending {
  uint64_t first_step, last_step;
  /* The first and the last collective on the first group. */
  const char *group;
  uint64_t first_sequence, last_sequence;
};

/* How often a cause, one op at one site, has been an origin. A later tally replaces an earlier. */
struct tally_record {
  uint32_t cause;
  uint32_t finding; /* the number of the finding that it belongs to, or 0 if it is harmless */
  uint64_t count, last_step;
  bool escaped;
  const char *scope; /* which may have had no name yet when the origin was written */
  /* Since version 3. The last row of the blame rule's tables that let its values go. */
  const char *rule, *reason;
  bool was_sent;
  struct sending sent;
};
record_codec wire_tally;

/* RECORD_END holds a struct totals. */
record_codec wire_totals;
/* Safe while other threads are counting. */
void totals_copy(struct totals *to, const struct totals *from);

/* What one place asked of a device's driver. A later record with the same id replaces it. */
struct device_total_record {
  uint32_t id;
  enum device_work kind;
  uint32_t name, op, site;
  uint64_t calls, bytes;
  uint64_t timed, device_ns; /* of those that the device itself has reported */
};
record_codec wire_device_total;

/* An allocation that failed. */
struct shortage_record {
  uint64_t step, op_id; /* of the last op to have begun */
  uint64_t bytes;       /* 0 if unknown */
  uint32_t op, site;
  enum device_type device;
  uint32_t device_index;
};
record_codec wire_shortage;

/* An assertion of the program's own. */
struct failed_check_record {
  uint64_t step;
  uint32_t site;
  const char *text;
};
record_codec wire_failed_check;

/* An exception that nothing caught. */
struct exception_record {
  const char *type;
  uint32_t site;
};
record_codec wire_exception;

struct step_record {
  uint64_t step, start_ns, duration_ns, ops;
  uint64_t phase_ns[PHASE_COUNT]; /* time inside ops, summed over threads */
  uint64_t bad_outputs;
  bool has_loss;
  double loss;
};
record_codec wire_step;

/* What a frame turned out to be: one frame for each level of inlining. */
struct symbol_record {
  struct frame raw;
  struct stack resolved;
};
record_codec wire_symbol;

#endif
