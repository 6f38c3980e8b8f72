#include "report/formats/report.h"

#include "common/settings/options.h"

#include "report/formats/profile.h"
#include "report/summary/device_summary.h"
#include "symbolize/resolver/demangle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define ORIGINS_SHOWN 10
#define RANK_RANGES_SHOWN 8
#define RELATED_SHOWN 3
#define KERNELS_SHOWN 5
#define KERNEL_NAME_BYTES 72
#define HEALTHY_PROCESSES_SHOWN 8

struct page {
  FILE *out;
  const struct summary *summary;
  bool colour;
  struct text text;
};

static void flush(struct page *page) {
  fputs(page->text.data, page->out);
  page->text = text_over(page->text.data, page->text.capacity);
}

static void end_line(struct page *page) {
  flush(page);
  fputc('\n', page->out);
}

static void heading(struct page *page, const char *title) {
  fprintf(page->out, page->colour ? "\n\033[1m%s\033[0m\n" : "\n%s\n", title);
}

static void add_origin_line(struct text *text, const struct entry *entry) {
  text_add_headline(text, &entry->finding);
  text_add(text, ", ");
  text_add_place(text, stack_source(&entry->finding.stack), entry->process->info.directory);
  if (entry->count > 1) {
    text_add(text, " (");
    text_add_counted(text, entry->count, "time");
    text_add(text, ")");
  }
}

static void show_related(struct page *page, const struct entry *root,
                         const struct finding_style *style) {
  size_t count = 0;
  for (size_t i = 0; i < page->summary->origins.count; i++) {
    const struct entry *entry = page->summary->origins.items[i];
    if (entry->root != root || count++ >= RELATED_SHOWN)
      continue;
    text_add_label(&page->text, "also", style);
    add_origin_line(&page->text, entry);
    end_line(page);
  }
  if (count > RELATED_SHOWN)
    fprintf(page->out, "         and %zu more, listed by --json\n", count - RELATED_SHOWN);
}

/* "ranks 0-2, 4" */
static void add_ranks(struct text *text, const uint32_t *ranks, size_t count) {
  text_add(text, count > 1 ? "ranks " : "rank ");
  for (size_t first = 0, last = 0, shown = 0; first < count; first = ++last) {
    while (last + 1 < count && ranks[last + 1] == ranks[last] + 1)
      last++;
    if (shown++ == RANK_RANGES_SHOWN) {
      text_addf(text, " and %zu more", count - first);
      return;
    }
    text_addf(text, "%s%" PRIu32, first ? ", " : "", ranks[first]);
    if (last > first)
      text_addf(text, "-%" PRIu32, ranks[last]);
  }
}

static void show_finding(struct page *page, const struct entry *entry) {
  const struct run *run = page->summary->run;
  char who[48] = "";
  char folder[PATH_MAX];
  copy_string(folder, base_name(entry->process->folder) - entry->process->folder,
              entry->process->folder);
  if (run->world_size > 1 || run->processes.items[run->processes.count - 1].info.rank)
    snprintf(who, sizeof who, "rank %" PRIu32 ": ", entry->process->info.rank);
  struct finding_style style = {page->colour, entry->process->info.directory,
                                entry->is_joined ? NULL : folder, who, false};
  text_add(&page->text, "\n");
  text_add_finding(&page->text, &entry->finding, &style);
  if (entry->count > 1) {
    text_add_label(&page->text, "seen", &style);
    text_add_counted(&page->text, entry->count, "time");
    if (entry->finding.origin < ORIGIN_SPIKE)
      text_addf(&page->text, ", last at step %" PRIu64, entry->last_step);
    if (entry->ranks.count > 1)
      text_addf(&page->text, ", on %zu ranks", entry->ranks.count);
    text_add(&page->text, "\n");
  }
  if (entry->receivers.count) {
    text_add_label(&page->text, "spread", &style);
    add_ranks(&page->text, entry->receivers.items, entry->receivers.count);
    text_add(&page->text, " received it\n");
  }
  const struct growth *growth = summary_growth_before(page->summary, entry);
  if (growth) {
    text_add_label(&page->text, "growth", &style);
    text_add_escaped(&page->text, TEXT_OF(text_add_growth_onset, growth));
    text_add(&page->text, "\n");
  }
  flush(page);
  show_related(page, entry, &style);
}

static void show_hangs(struct page *page) {
  struct finding_style style = {.colour = page->colour};
  LIST_EACH (hang, page->summary->hangs) {
    const struct frame *source = process_source(hang->waiter, hang->collective.site);
    text_addf(&page->text, "\ntfc: warning: the job hangs: %s\n  --> ", hang->headline);
    text_add_frame(&page->text, source, hang->waiter->info.directory);
    text_add(&page->text, "\n");
    if (is_set(source->text)) {
      text_addf(&page->text, "%5" PRIu32 " | ", source->line);
      text_add_escaped(&page->text, source->text);
      text_add(&page->text, "\n");
    }
    text_add_label(&page->text, "cause", &style);
    text_addf(&page->text, "%s\n", hang->explanation);
    text_add_label(&page->text, "hint", &style);
    text_add(&page->text, hang->hint);
    end_line(page);
  }
}

static void show_candidates(struct page *page) {
  const entry_list *candidates = &page->summary->candidates;
  if (candidates->count)
    heading(page, "Candidates: traps miss some vector maths, and cannot tell harm");
  for (size_t i = 0; i < candidates->count && i < ORIGINS_SHOWN; i++)
    show_finding(page, candidates->items[i]);
  if (candidates->count > ORIGINS_SHOWN)
    fprintf(page->out, "\n  and %zu more, listed by --json\n", candidates->count - ORIGINS_SHOWN);
}

static void add_module_and_library(struct text *text, const struct finding *origin) {
  const struct frame *library = stack_library(&origin->stack);
  if (is_set(origin->scope)) {
    text_add(text, ", in ");
    text_add_escaped(text, origin->scope);
  }
  if (library && library != stack_source(&origin->stack)) {
    text_add(text, "\n    inside that call: ");
    text_add_place(text, library, NULL);
  }
}

static void show_harmless(struct page *page, bool escaped, const char *title) {
  size_t count = 0;
  for (size_t i = 0; i < page->summary->origins.count; i++) {
    const struct entry *entry = page->summary->origins.items[i];
    if (entry->root || entry->escaped != escaped || count++ >= ORIGINS_SHOWN)
      continue;
    if (count == 1)
      heading(page, title);
    text_add(&page->text, "  ");
    add_origin_line(&page->text, entry);
    if (escaped)
      add_module_and_library(&page->text, &entry->finding);
    text_add(&page->text, "\n    ");
    text_add_cause(&page->text, &entry->finding);
    end_line(page);
  }
  if (count > ORIGINS_SHOWN)
    fprintf(page->out, "  and %zu more, listed by --json\n", count - ORIGINS_SHOWN);
}

static void add_site(struct text *text, struct process *process, uint32_t site) {
  const struct frame *source = process_source(process, site);
  if (frame_has_place(source)) {
    text_add(text, " at ");
    text_add_place(text, source, process->info.directory);
  }
}

static void show_failed_checks(struct page *page) {
  size_t count = 0;
  LIST_EACH (process, page->summary->run->processes) {
    LIST_EACH (check, process->failed_checks) {
      if (count++ >= ORIGINS_SHOWN)
        continue;
      if (count == 1)
        heading(page, "Checks of the program's own that failed");
      text_addf(&page->text, "  rank %" PRIu32 ", step %" PRIu64, process->info.rank, check->step);
      add_site(&page->text, process, check->site);
      text_add(&page->text, ": ");
      text_add_escaped(&page->text, check->text);
      end_line(page);
    }
  }
  if (count > ORIGINS_SHOWN)
    fprintf(page->out, "  and %zu more, listed by --json\n", count - ORIGINS_SHOWN);
}

static void show_op(struct page *page, struct process *process, const struct traced_op *op) {
  struct text *text = &page->text;
  text_addf(text, "      step %" PRIu64 " %-9s ", op->step, phase_name(op->phase));
  const char *name = process_name(process, op->name);
  text_add_escaped(text, *name ? name : "an unknown op");
  if (op->output_count) {
    const struct traced_tensor *output = &op->tensors[op->input_count];
    text_addf(text, " -> %s", dtype_info(output->dtype)->name);
    text_add_list(text, output->shape, output->rank);
    if (output->classes) {
      text_add(text, output->classes & VALUE_NAN ? " with NaN" : " with Inf");
    } else if (output->knowledge >= KNOWN_BOUND) {
      text_add(text, output->knowledge == KNOWN_BOUND ? " absmax<=" : " absmax=");
      text_add_number(text, output->absmax);
    }
  }
  add_site(text, process, op->site);
  end_line(page);
}

static void show_activity(struct page *page, struct process *process) {
  if (process->last_ops.count)
    fputs("    last ops:\n", page->out);
  LIST_EACH (op, process->last_ops) {
    show_op(page, process, op);
  }
  LIST_EACH (op, process->in_flight) {
    text_add(&page->text, "    in flight: ");
    text_add_escaped(&page->text, process_name(process, op->name));
    add_site(&page->text, process, op->site);
    text_addf(&page->text, ", step %" PRIu64 ", thread %" PRIu32, op->step, op->thread);
    end_line(page);
  }
}

static void add_device_time(struct text *text, const struct device_total_record *total) {
  if (total->timed)
    text_addf(text, " (%.3f ms on the device)", (double)total->device_ns / 1e6);
}

static void show_kernel(struct page *page, struct process *process,
                        const struct device_total_record *place) {
  char name[KERNEL_NAME_BYTES];
  const char *whole = demangle(process_name(process, place->name));
  COPY_STRING(name, whole);
  text_add(&page->text, "      ");
  text_add_count(&page->text, place->calls > place->timed ? place->calls : place->timed);
  text_add(&page->text, " x ");
  text_add_escaped(&page->text, name);
  text_add(&page->text, strlen(whole) > strlen(name) ? "..." : "");
  if (place->op) {
    text_add(&page->text, " in ");
    text_add_escaped(&page->text, process_name(process, place->op));
  }
  add_site(&page->text, process, place->site);
  add_device_time(&page->text, place);
  end_line(page);
}

static void show_devices(struct page *page, struct process *process) {
  static const char *const nouns[] = {"kernel", "graph", "transfer", "allocation"};
  struct device_summary devices;
  size_t shown = 0;
  if (!device_summary_make(&devices, process))
    return;
  for (size_t kind = 0; kind < ARRAY_LENGTH(nouns); kind++) {
    text_add(&page->text, kind ? ", " : "    GPU: ");
    text_add_counted(&page->text, devices.of_kind[kind].calls, nouns[kind]);
    add_device_time(&page->text, &devices.of_kind[kind]);
  }
  end_line(page);
  LIST_EACH (place, devices.places) {
    if (place->kind == DEVICE_KERNEL && shown++ < KERNELS_SHOWN)
      show_kernel(page, process, place);
  }
  free(devices.places.items);
}

static void add_fate(struct text *text, struct process *process) {
  static const char *const fates[] = {[PROCESS_ENDED] = "ended",
                                      [PROCESS_STOPPED] = "stopped at its finding",
                                      [PROCESS_RUNNING] = "still running",
                                      [PROCESS_KILLED] = "was killed, crashed or runs elsewhere",
                                      [PROCESS_CRASHED] = "crashed",
                                      [PROCESS_UNKNOWN] = "its end is unknown"};
  if (process->exception.type)
    text_add_exception(text, process);
  else
    text_add(text, fates[process->state]);
  if (process->state == PROCESS_CRASHED)
    text_addf(text, " (%s)", strsignal((int)(process->totals.signal % 128)));
  text_add(text, " after ");
  text_add_counted(text, process->totals.steps, "step");
  if (process->last_step.has_loss) {
    text_add(text, ", last loss ");
    text_add_number(text, process->last_step.loss);
  }
}

static void show_gaps(struct page *page, const struct process *process) {
  const struct process_record *info = &process->info;
  if (info->check_mode == CHECK_OFF)
    fputs("    not checked: TFC_CHECK_NUMERICS was off\n", page->out);
  else if (info->scan_mode == SCAN_SINKS)
    fputs("    only sinks were checked, as TFC_SCAN asked\n", page->out);
  else if (info->scan_mode == SCAN_GUARD)
    fputs("    every step was checked, and a few were traced, as TFC_SCAN=guard asked\n",
          page->out);
  if (process->totals.ops_traced < process->totals.ops_seen &&
      (info->first_step || info->last_step != UINT64_MAX)) {
    text_add(&page->text, "    TFC_STEPS kept ");
    text_add_counted(&page->text, process->totals.ops_traced, "op");
    end_line(page);
  }
  if (process->totals.ops_dropped) {
    text_add(&page->text, "    dropped ");
    text_add_counted(&page->text, process->totals.ops_dropped, "op");
    text_add(&page->text,
             process->totals.write_errno ? "" : ", the oldest, to stay under TFC_MAX_SIZE");
    end_line(page);
  }
  LIST_EACH (notice, process->unwatched) {
    text_add(&page->text, "    not watched: ");
    text_add_escaped(&page->text, notice->what);
    text_add(&page->text, is_set(notice->remedy) ? "; " : "");
    text_add_escaped(&page->text, notice->remedy);
    end_line(page);
  }
  for (size_t i = 0; i < process->damage.count; i++) {
    text_add(&page->text, "    damaged: ");
    text_add_escaped(&page->text, process->damage.items[i]);
    end_line(page);
  }
}

static void show_process(struct page *page, struct process *process) {
  struct text *text = &page->text;
  text_addf(text, "  rank %" PRIu32 ", pid %" PRIu64 " on ", process->info.rank, process->info.pid);
  text_add_escaped(text, is_set(process->info.host) ? process->info.host : "an unknown host");
  LIST_EACH (hook, process->hooks) {
    text_add(text, ", ");
    text_add_escaped(text, hook->what);
  }
  text_add(text, ": ");
  text_add_escaped(text, process->info.command);
  text_add(text, "\n    ");
  add_fate(text, process);
  if (process_idle_ns(process)) {
    text_add(text, "\n    ");
    text_add_last_activity(text, process);
  }
  end_line(page);
  show_gaps(page, process);
  show_devices(page, process);
  show_activity(page, process);
}

static void show_processes(struct page *page) {
  size_t healthy = 0;
  heading(page, "Processes");
  LIST_EACH (process, page->summary->run->processes) {
    bool is_healthy = process->state == PROCESS_ENDED && !process->exception.type &&
                      !process->unwatched.count && !process->damage.count &&
                      !process->last_ops.count;
    if (!is_healthy || healthy++ < HEALTHY_PROCESSES_SHOWN)
      show_process(page, process);
  }
  if (healthy > HEALTHY_PROCESSES_SHOWN)
    fprintf(page->out, "  and %zu more that ended cleanly\n", healthy - HEALTHY_PROCESSES_SHOWN);
  const struct run *run = page->summary->run;
  if (run->pruned_processes) {
    text_addf(&page->text,
              "  %" PRIu64
              " more ended with nothing to report, and were removed (TFC_KEEP_PROCESSES)",
              run->pruned_processes);
    end_line(page);
  }
  for (size_t i = 0; i < run->missing_processes.count && i < HEALTHY_PROCESSES_SHOWN; i++) {
    text_add(&page->text, "  missing: ");
    text_add_escaped(&page->text, run->missing_processes.items[i]);
    text_add(&page->text, ", whose folder was removed, not copied, or could not be made");
    end_line(page);
  }
  if (!run->missing_ranks.count)
    return;
  text_add(&page->text, "  no trace of ");
  add_ranks(&page->text, run->missing_ranks.items, run->missing_ranks.count);
  text_add(&page->text, ": copy each machine's run folder into one folder, and name that");
  end_line(page);
}

static void show_other_launches(struct page *page) {
  const path_list *launches = &page->summary->run->other_launches;
  if (launches->count)
    heading(page, "Other launches in this folder (see them with --run-id)");
  for (size_t i = 0; i < launches->count; i++) {
    text_add(&page->text, "  ");
    text_add_escaped(&page->text, launches->items[i]);
    end_line(page);
  }
}

/* Ranks grow alike and run out alike, so the first of each stands for all. */
static void show_troubles(struct page *page) {
  static struct profile profile;
  struct screen screen = {0};
  LIST_EACH (growth, page->summary->growths) {
    if (growth_warns(growth) && !screen.text.count)
      say_warning(&screen, growth);
  }
  LIST_EACH (process, page->summary->run->processes) {
    if (!process->shortages.count)
      continue;
    profile_open(&profile, process, RANGE_ALL);
    profile_measure(&profile, (struct profile_request){0});
    say_shortage(&screen, &profile);
    profile_free(&profile);
    break;
  }
  screen_write(&screen, page->out, page->colour);
  screen_free(&screen);
}

void report_text(FILE *out, const struct summary *summary, bool colour) {
  static char buffer[FINDING_MAX_TEXT];
  struct page page = {out, summary, colour, TEXT_OVER(buffer)};
  text_add(&page.text, colour ? "\033[1m" : "");
  text_add_escaped(&page.text, summary->run->folder);
  text_add(&page.text, ": ");
  text_add_verdict(&page.text, summary);
  text_add(&page.text, colour ? "\033[0m" : "");
  end_line(&page);
  for (size_t i = 0; i < summary->findings.count; i++)
    show_finding(&page, summary->findings.items[i]);
  show_hangs(&page);
  LIST_EACH (warning, summary->warnings) {
    show_finding(&page, *warning);
  }
  show_failed_checks(&page);
  show_troubles(&page);
  show_candidates(&page);
  show_harmless(&page, true,
                "Escaped: the program read these, though they did no harm that tfc can see");
  show_harmless(&page, false, "Harmless: these went nowhere");
  show_processes(&page);
  show_other_launches(&page);
}
