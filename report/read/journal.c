#include "report/read/journal.h"

#include <string.h>

/* Far above what the agent writes: these stop a forged trace from taking all memory. */
#define MAX_KEPT_BYTES (256 << 20)
#define MAX_ID (1 << 18)
#define MAX_CAUSE_ID (1 << 14)
#define MAX_LISTED 1024

static bool take_name(struct process *process, struct wire *fields) {
  struct name_record name = {0};
  wire_name(fields, &name);
  if (name.id < MAX_ID && !fields->failed)
    *LIST_AT(process->names, name.id) = name.text;
  return name.id < MAX_ID;
}

static bool take_site(struct process *process, struct wire *fields) {
  struct wire whole = *fields;
  uint64_t id = get_varint(fields);
  if (id < MAX_ID)
    *LIST_AT(process->sites, id) = whole;
  return id < MAX_ID;
}

static bool take_origin(cause_list *causes, struct wire *fields) {
  struct wire whole = *fields;
  get_varint(fields);
  uint64_t cause = get_varint(fields);
  if (cause < MAX_CAUSE_ID)
    LIST_AT(*causes, cause)->origin = whole;
  return cause < MAX_CAUSE_ID;
}

static bool take_tally(cause_list *causes, struct wire *fields) {
  struct tally_record tally = {0};
  wire_tally(fields, &tally);
  if (tally.cause < MAX_CAUSE_ID && !fields->failed)
    LIST_AT(*causes, tally.cause)->tally = tally;
  return tally.cause < MAX_CAUSE_ID;
}

static bool take_notice(struct process *process, enum record_kind kind, struct wire *fields) {
  struct notice_record notice = {0};
  wire_notice(fields, &notice);
  if (fields->failed || process->hooks.count + process->unwatched.count >= MAX_LISTED)
    return false;
  *(kind == RECORD_HOOK ? LIST_ADD(process->hooks) : LIST_ADD(process->unwatched)) = notice;
  return true;
}

static bool take_failed_check(struct process *process, struct wire *fields) {
  struct failed_check_record check = {0};
  wire_failed_check(fields, &check);
  if (fields->failed || process->failed_checks.count >= MAX_LISTED)
    return false;
  *LIST_ADD(process->failed_checks) = check;
  return true;
}

static void take_device_total(struct process *process, struct wire *fields) {
  struct device_total_record total = {0};
  wire_device_total(fields, &total);
  if (!fields->failed)
    *LIST_AT(process->device_totals, total.id) = total;
}

static void take_step(struct process *process, const struct journal_progress *progress,
                      struct wire *fields) {
  struct step_record step = {0};
  wire_step(fields, &step);
  if (!fields->failed && progress->visit_step)
    progress->visit_step(&step, progress->context);
  if (!fields->failed && (!process->step_summaries++ || step.step > process->last_step.step))
    process->last_step = step;
}

static bool take_symbol(struct process *process, struct wire *fields) {
  static struct symbol_record symbol;
  wire_symbol(fields, &symbol);
  if (fields->failed || process->symbols.all.count >= MAX_ID)
    return false;
  symbols_add(&process->symbols, &symbol);
  return true;
}

static void take_rank(struct journal_progress *progress, struct wire *fields) {
  struct rank_record rank = {0};
  wire_rank(fields, &rank);
  if (!fields->failed)
    progress->rank = rank;
}

static bool take_outcome(struct process *process, struct wire *fields) {
  struct outcome_record later = {0};
  wire_outcome(fields, &later);
  if (later.finding <= MAX_LISTED && !fields->failed)
    *LIST_AT(process->outcomes, later.finding) = later;
  return later.finding <= MAX_LISTED;
}

static bool take_warning_note(struct process *process, struct wire *fields) {
  struct warning_note note = {0};
  wire_warning_note(fields, &note);
  if (note.warning <= MAX_LISTED && !fields->failed)
    *LIST_AT(process->warning_notes, note.warning) = note;
  return note.warning <= MAX_LISTED;
}

static void take_exception(struct process *process, struct wire *fields) {
  struct exception_record exception = {0};
  wire_exception(fields, &exception);
  if (!fields->failed)
    process->exception = exception;
}

static bool take_record(struct process *process, struct journal_progress *progress,
                        enum record_kind kind, struct wire *fields) {
  switch (kind) {
  case RECORD_PROCESS:
    wire_process(fields, &process->info);
    return progress->has_process = true;
  case RECORD_RANK:
    take_rank(progress, fields);
    return true;
  case RECORD_OUTCOME:
    return take_outcome(process, fields);
  case RECORD_EXCEPTION:
    take_exception(process, fields);
    return true;
  case RECORD_END:
    wire_totals(fields, &process->totals);
    return progress->has_end = true;
  case RECORD_NAME:
    return take_name(process, fields);
  case RECORD_SITE:
    return take_site(process, fields);
  case RECORD_HOOK:
  case RECORD_UNWATCHED:
    return take_notice(process, kind, fields);
  case RECORD_FINDING:
    if (process->findings.count >= MAX_LISTED)
      return false;
    *LIST_ADD(process->findings) = *fields;
    return true;
  case RECORD_WARNING:
    if (process->warnings.count < MAX_LISTED)
      *LIST_ADD(process->warnings) = *fields;
    return true;
  case RECORD_WARNING_NOTE:
    return take_warning_note(process, fields);
  case RECORD_ORIGIN:
    return take_origin(&process->causes, fields);
  case RECORD_CANDIDATE:
    return take_origin(&process->candidates, fields);
  case RECORD_CANDIDATE_TALLY:
    return take_tally(&process->candidates, fields);
  case RECORD_TALLY:
    return take_tally(&process->causes, fields);
  case RECORD_FAILED_CHECK:
    return take_failed_check(process, fields);
  case RECORD_STEP:
    take_step(process, progress, fields);
    return true;
  case RECORD_DEVICE_TOTAL:
    take_device_total(process, fields);
    return true;
  case RECORD_SHORTAGE:
    if (process->shortages.count < MAX_LISTED)
      wire_shortage(fields, LIST_ADD(process->shortages));
    return true;
  case RECORD_SYMBOL:
    return take_symbol(process, fields);
  }
  return true; /* a later release may add kinds without a new version */
}

bool journal_take_chunk(struct process *process, struct journal_progress *progress,
                        const struct chunk_header *header, const uint8_t *records) {
  bool is_steps = header->stream == STREAM_STEPS;
  /* Strings point into the records. Steps have none, and there may be millions. */
  if (!is_steps) {
    if (progress->kept_bytes + header->bytes > MAX_KEPT_BYTES)
      return false;
    progress->kept_bytes += header->bytes;
    records = *LIST_ADD(process->owned) = duplicate(records, header->bytes);
  }
  struct wire wire = wire_reader(records, header->bytes), fields;
  bool valid = true;
  for (enum record_kind kind; record_next(&wire, &kind, &fields);)
    if (!is_steps || kind == RECORD_STEP)
      valid &= take_record(process, progress, kind, &fields) && !fields.failed;
  if (progress->rank.world_size) {
    process->info.rank = progress->rank.rank;
    process->info.world_size = progress->rank.world_size;
  }
  if (header->stream == STREAM_JOURNAL)
    process->version = header->version;
  return valid && !wire.failed;
}
