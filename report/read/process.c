#include "report/read/process.h"

#include "common/base/system.h"
#include "report/read/journal.h"
#include "report/read/last_ops.h"
#include "symbolize/resolver/source_lines.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LAST_OPS_OF_UNFINISHED 8
#define MAX_DAMAGE_NOTES 40

struct loader {
  struct process *process;
  struct journal_progress journal;
  struct last_ops ops;
  struct live_file live;
  LIST(bool) slot_is_in_a_file;
  uint64_t invalid_chunks;
  const struct event_visitor *visitor; /* takes the ops in place of `ops` */
};

__attribute__((format(printf, 2, 3))) static void note_damage(struct process *process,
                                                              const char *format, ...) {
  char buffer[512];
  struct text text = TEXT_OVER(buffer);
  va_list arguments;
  va_start(arguments, format);
  text_vaddf(&text, format, arguments);
  va_end(arguments);
  if (process->damage.count < MAX_DAMAGE_NOTES)
    *LIST_ADD(process->damage) = *LIST_ADD(process->owned) = duplicate_string(buffer);
}

static void take_chunk(struct loader *loader, const struct chunk_header *header,
                       const uint8_t *records) {
  bool valid = loader->visitor ? events_visit(header, records, *loader->visitor)
               : header->stream == STREAM_OPS
                   ? last_ops_take_chunk(&loader->ops, header, records)
                   : journal_take_chunk(loader->process, &loader->journal, header, records);
  loader->invalid_chunks += !valid;
  loader->process->journal_damaged |= !valid && header->stream == STREAM_JOURNAL;
}

static void take_chunk_from_file(const struct chunk_header *header, const uint8_t *records,
                                 struct frame_place place, void *context) {
  (void)place;
  struct loader *loader = context;
  bool is_whole;
  size_t index = 0;
  for (const struct live_slot *slot; (slot = live_next_slot(&loader->live, &index, &is_whole));)
    if (slot->chunk.sequence == header->sequence && slot->chunk.stream == header->stream)
      *LIST_AT(loader->slot_is_in_a_file, index) = true;
  take_chunk(loader, header, records);
}

/* Returns false if the file is missing or damaged. */
static bool read_file(struct loader *loader, const char *name, bool may_be_missing) {
  struct process *process = loader->process;
  char path[PATH_MAX];
  join_path(path, process->folder, name);
  struct file_damage damage = chunks_read_file(path, take_chunk_from_file, loader);
  if (damage.newer_version)
    process->newer_version = damage.newer_version;
  if (damage.error && !(damage.error == ENOENT && may_be_missing))
    note_damage(process, "%s cannot be read: %s", name, strerror(damage.error));
  else if (damage.bytes && damage.only_cut)
    note_damage(process, "%s is cut short: its last %" PRIu64 " bytes are lost", name,
                damage.bytes);
  else if (damage.bytes)
    note_damage(process, "%s is corrupt from byte %" PRIu64 ": %" PRIu64 " bytes are lost", name,
                damage.offset, damage.bytes);
  return !damage.error && !damage.bytes;
}

static void read_series(struct loader *loader, const char *prefix) {
  struct dirent **entries;
  int count = scandir(loader->process->folder, &entries, NULL, versionsort);
  for (int i = 0; i < count; i++) {
    /* A running process removes its oldest files. */
    if (starts_with(entries[i]->d_name, prefix))
      read_file(loader, entries[i]->d_name, true);
    free(entries[i]);
  }
  if (count >= 0)
    free(entries);
}

static void read_live_slots(struct loader *loader, enum stream stream) {
  bool is_whole;
  size_t index = 0;
  for (const struct live_slot *slot; (slot = live_next_slot(&loader->live, &index, &is_whole));) {
    if (slot->chunk.stream != stream)
      continue;
    if (!is_whole)
      note_damage(loader->process, LIVE_FILE " is damaged: slot %zu is lost", index);
    else if (slot->chunk.bytes && !*LIST_AT(loader->slot_is_in_a_file, index))
      take_chunk(loader, &slot->chunk, slot->records);
    if (stream == STREAM_OPS && slot->in_flight.name)
      *LIST_ADD(loader->process->in_flight) = (struct op_in_flight){
          slot->chunk.thread, slot->in_flight.name, slot->in_flight.site, slot->in_flight.step};
  }
}

static bool ran_here(const struct process_record *info) {
  char host[HOST_NAME_MAX + 1];
  host_name(host);
  return !strcmp(host, info->host);
}

bool process_is_alive(const struct process_record *info) {
  return info->start_ticks && ran_here(info) &&
         process_start_ticks((pid_t)info->pid) == info->start_ticks;
}

static enum process_state decide_state(const struct loader *loader) {
  const struct process *process = loader->process;
  switch (atomic_load(&process->totals.ending)) {
  case ENDING_EXIT:
  case ENDING_EXEC:
    return PROCESS_ENDED;
  case ENDING_STOP:
    return PROCESS_STOPPED;
  case ENDING_CRASH:
    return PROCESS_CRASHED;
  default:
    return process_is_alive(&process->info) ? PROCESS_RUNNING
           : loader->live.header            ? PROCESS_KILLED
                                            : PROCESS_UNKNOWN;
  }
}

static void read_journal(struct loader *loader) {
  struct process *process = loader->process;
  process->journal_damaged |= !read_file(loader, JOURNAL_FILE, false);
  read_live_slots(loader, STREAM_JOURNAL);
  if (!loader->journal.has_end && loader->live.header)
    process->totals = loader->live.header->totals;
  if (loader->live.header &&
      loader->live.size >= sizeof(struct live_header) + sizeof process->activity)
    memcpy(&process->activity, loader->live.header + 1, sizeof process->activity);
  process->state = decide_state(loader);
  char marker[PATH_MAX];
  if (join_path(marker, process->folder, OPS_PRUNED_FILE) && !access(marker, F_OK))
    process->totals.ops_dropped = (uint64_t)process->totals.ops_traced;
  if (loader->live.bytes && !loader->live.header)
    note_damage(process, LIVE_FILE " is not valid: the newest records are lost");
  if (process->state == PROCESS_UNKNOWN) {
    process->journal_damaged = true;
    note_damage(process, "the end of the trace is missing: later findings and the totals are lost");
  }
  if (process->findings.count < process->totals.findings) {
    process->journal_damaged = true;
    note_damage(process, "%" PRIu64 " of %" PRIu64 " findings are lost",
                process->totals.findings - process->findings.count,
                (uint64_t)process->totals.findings);
  }
  if (process->totals.write_errno)
    note_damage(process, "the agent could not write all of the trace: %s",
                strerror((int)process->totals.write_errno));
}

static void raise_to(_Atomic uint64_t *total, uint64_t least) {
  if (*total < least)
    *total = least;
}

static void read_ops(struct loader *loader) {
  struct process *process = loader->process;
  struct totals *totals = &process->totals;
  read_series(loader, OPS_FILE_PREFIX);
  read_live_slots(loader, STREAM_OPS);
  last_ops_finish(&loader->ops, process);
  uint64_t accounted = loader->ops.count + totals->ops_dropped;
  if (totals->ops_traced > accounted && process->state != PROCESS_RUNNING) {
    process->ops_lost = totals->ops_traced - accounted;
    note_damage(process, "%" PRIu64 " of %" PRIu64 " ops are lost", process->ops_lost,
                (uint64_t)totals->ops_traced);
  }
  raise_to(&totals->ops_traced, loader->ops.count);
  raise_to(&totals->ops_seen, loader->ops.count);
  raise_to(&totals->steps, loader->ops.newest_step);
}

static void start_loading(struct loader *loader, struct process *process, const char *folder) {
  char path[PATH_MAX];
  *process = (struct process){.folder = duplicate_string(folder),
                              .info = {.run_id = "", .host = "", .command = "", .directory = ""}};
  *loader = (struct loader){.process = process};
  /* The live file comes first: a chunk that leaves it meanwhile is then found in a file. */
  if (join_path(path, folder, LIVE_FILE))
    loader->live = live_read(path);
}

static void stop_loading(struct loader *loader) {
  free(loader->live.bytes);
  free(loader->slot_is_in_a_file.items);
}

void process_read(struct process *process, const char *folder, struct process_reading reading) {
  struct loader loader;
  start_loading(&loader, process, folder);
  read_journal(&loader);
  read_series(&loader, STEPS_FILE_PREFIX);
  read_live_slots(&loader, STREAM_STEPS);
  raise_to(&process->totals.steps, process->step_summaries ? process->last_step.step + 1 : 0);

  bool has_ended = process->state == PROCESS_ENDED || process->state == PROCESS_STOPPED;
  loader.ops.wanted = reading.last_ops || has_ended ? reading.last_ops : LAST_OPS_OF_UNFINISHED;
  if (!reading.skips_ops && (reading.checks_ops || loader.ops.wanted))
    read_ops(&loader);
  if (has_ended)
    process->in_flight.count = 0;

  process->has_symbols_file = read_file(&loader, SYMBOLS_FILE, true);
  /* On another machine the same paths would name other files. */
  if (ran_here(&process->info))
    process->symbols.resolver = resolver_new(process->info.directory, process->info.start_ns);
  if (loader.invalid_chunks)
    note_damage(process, "records that are not valid were skipped in %" PRIu64 " chunks",
                loader.invalid_chunks);
  stop_loading(&loader);
}

void process_peek(struct process *process, const char *folder) {
  struct loader loader;
  start_loading(&loader, process, folder);
  read_file(&loader, JOURNAL_FILE, true);
  stop_loading(&loader);
}

bool process_is_running(const char *folder, uint64_t *start_ns) {
  struct process process;
  struct loader loader;
  start_loading(&loader, &process, folder);
  /* A clean end removes the live file, so most processes need no further look. */
  bool may_run = loader.live.header && loader.live.header->totals.ending == ENDING_NONE;
  if (may_run || start_ns)
    read_file(&loader, JOURNAL_FILE, true);
  bool running = may_run && process_is_alive(&process.info);
  if (start_ns)
    *start_ns = process.info.start_ns;
  stop_loading(&loader);
  process_free(&process);
  return running;
}

void process_visit_steps(const struct process *process,
                         void (*visit)(const struct step_record *step, void *context),
                         void *context) {
  struct process scratch;
  struct loader loader;
  start_loading(&loader, &scratch, process->folder);
  loader.journal.visit_step = visit;
  loader.journal.context = context;
  read_series(&loader, STEPS_FILE_PREFIX);
  read_live_slots(&loader, STREAM_STEPS);
  stop_loading(&loader);
  process_free(&scratch);
}

void process_visit_events(const struct process *process, struct event_visitor visitor) {
  struct process scratch;
  struct loader loader;
  start_loading(&loader, &scratch, process->folder);
  loader.visitor = &visitor;
  read_series(&loader, OPS_FILE_PREFIX);
  read_live_slots(&loader, STREAM_OPS);
  stop_loading(&loader);
  process_free(&scratch);
}

struct step_search {
  struct step_record *record;
  uint64_t step;
  bool is_found;
};

static void match_step(const struct step_record *step, void *context) {
  struct step_search *search = context;
  if (step->step == search->step) {
    *search->record = *step;
    search->is_found = true;
  }
}

bool process_step(const struct process *process, uint64_t step, struct step_record *record) {
  struct step_search search = {record, step, false};
  process_visit_steps(process, match_step, &search);
  return search.is_found;
}

bool process_shares_host(const struct process *process, const struct process *other) {
  return process->info.host && other->info.host && !strcmp(process->info.host, other->info.host);
}

bool process_is_child_of(const struct process *process, const struct process *parent) {
  return process->info.parent_pid == parent->info.pid && process_shares_host(process, parent);
}

bool process_is_busier(const struct process *process, const struct process *other) {
  if (process->step_summaries != other->step_summaries)
    return process->step_summaries > other->step_summaries;
  return process->totals.ops_seen > other->totals.ops_seen;
}

void process_free(struct process *process) {
  symbols_free(&process->symbols);
  for (size_t i = 0; i < process->owned.count; i++)
    free(process->owned.items[i]);
  void *blocks[] = {process->folder,
                    process->hooks.items,
                    process->unwatched.items,
                    process->findings.items,
                    process->causes.items,
                    process->names.items,
                    process->sites.items,
                    process->damage.items,
                    process->last_ops.items,
                    process->in_flight.items,
                    process->owned.items,
                    process->device_totals.items,
                    process->sources.items,
                    process->shortages.items,
                    process->candidates.items,
                    process->failed_checks.items,
                    process->outcomes.items,
                    process->warnings.items,
                    process->warning_notes.items};
  for (size_t i = 0; i < ARRAY_LENGTH(blocks); i++)
    free(blocks[i]);
}

const char *process_name(const struct process *process, uint32_t id) {
  return id < process->names.count && process->names.items[id] ? process->names.items[id] : "";
}

void process_site(struct process *process, uint32_t id, struct stack *stack) {
  struct site_record site = {0};
  if (id < process->sites.count && process->sites.items[id].at) {
    struct wire fields = process->sites.items[id];
    wire_site(&fields, &site);
  }
  stack->count = site.count;
  for (uint32_t i = 0; i < site.count; i++)
    stack->frames[i] = site_frame_expand(
        &site.frames[i], process_name(process, site.frames[i].container),
        process_name(process, site.frames[i].label), process_name(process, site.frames[i].text));
  symbols_resolve_stack(&process->symbols, stack);
}

const struct frame *process_source(struct process *process, uint32_t site) {
  static struct stack stack;
  static const struct frame nowhere;
  if (site >= process->sites.count)
    return &nowhere;
  if (site >= process->sources.count || !process->sources.items[site]) {
    process_site(process, site, &stack);
    const struct frame *library = process->shows_library_lines ? stack_library(&stack) : NULL;
    const struct frame *source = library ? library : stack_source(&stack);
    *LIST_AT(process->sources, site) = *LIST_ADD(process->owned) =
        duplicate(source ? source : &nowhere, sizeof nowhere);
  }
  return process->sources.items[site];
}

void process_show_library_lines(struct process *process) {
  process->shows_library_lines = true;
  LIST_EACH (source, process->sources) {
    *source = NULL;
  }
}

FILE *process_open_source(const struct process *process, const char *name) {
  char path[PATH_MAX];
  bool is_named = join_path(path, name[0] == '/' ? "" : process->info.directory, name);
  return is_named && process->symbols.resolver ? source_open(path, process->info.start_ns) : NULL;
}

bool process_finding(struct process *process, struct wire record, struct finding *finding) {
  memset(finding, 0, sizeof *finding);
  wire_finding(&record, finding);
  if (record.failed)
    return false;
  symbols_resolve_finding(&process->symbols, finding);
  const struct outcome_record *later =
      finding->origin < ORIGIN_SPIKE && finding->number && finding->number < process->outcomes.count
          ? &process->outcomes.items[finding->number]
          : NULL;
  if (later && later->finding) {
    finding->outcome = later->outcome;
    finding->reached = later->has_stalled ? SINK_STALL : finding->reached;
  }
  return true;
}

const char *process_state_name(enum process_state state) {
  static const char *const names[] = {"ended",  "stopped", "running",
                                      "killed", "crashed", "unknown"};
  return names[state];
}
