#include "report/formats/report.h"

#include "common/settings/options.h"
#include "report/formats/profile.h"
#include "report/summary/device_summary.h"
#include "symbolize/resolver/demangle.h"

#include <stdlib.h>

#include <inttypes.h>

#define SCHEMA 1
#define BRIEF_ITEMS 50

static const char *class_name(enum value_class kind) {
  return !kind ? "filter" : kind == VALUE_NAN ? "nan" : kind == VALUE_NEG_INF ? "-inf" : "inf";
}

void json_frame(struct json *json, const char *key, const struct frame *frame) {
  static const char *const roles[] = {"user", "library", "system"};
  if (!frame_has_place(frame)) {
    json_null(json, key);
    return;
  }
  json_open(json, key, '{');
  json_optional(json, "file", frame->file);
  if (is_set(frame->file))
    json_count(json, "line", frame->line);
  else
    json_null(json, "line");
  json_optional(json, "function", frame->function);
  json_optional(json, "text", frame->text);
  json_string(json, "role", roles[frame->role]);
  json_bool(json, "inlined", frame->inlined);
  json_bool(json, "guessed", frame->guessed);
  if (is_set(frame->module)) {
    char offset[24];
    snprintf(offset, sizeof offset, "0x%" PRIx64, frame->offset);
    json_string(json, "module", frame->module);
    json_string(json, "offset", offset);
  }
  json_close(json, '}');
}

static void write_census(struct json *json, const struct census *census) {
  json_open(json, "counts", '{');
  json_count(json, "elements", census->elements);
  json_count(json, "nan", census->nan);
  json_count(json, "inf", census->pos_inf);
  json_count(json, "-inf", census->neg_inf);
  json_count(json, "zero", census->zero);
  json_count(json, "negative", census->negative);
  json_close(json, '}');
  json_number(json, "absmax", census->finite_max);
}

static void write_operand(struct json *json, const char *key,
                          const struct finding_operand *operand) {
  static const char *const keepings[] = {"not kept", "saved", "overwritten"};
  const struct operand_facts *facts = &operand->facts;
  json_open(json, key, '{');
  json_optional(json, "name", operand->name);
  json_string(json, "dtype", dtype_info(facts->dtype)->name);
  json_integers(json, "shape", facts->shape, facts->rank);
  if (facts->has_element) {
    json_integers(json, "index", facts->index, facts->rank);
    json_number(json, "value", facts->value);
  }
  if (facts->counted)
    write_census(json, &facts->census);
  json_string(json, "kept", keepings[facts->keeping]);
  json_optional(json, "file", operand->file);
  if (is_set(operand->producer)) {
    json_open(json, "producer", '{');
    json_string(json, "op", operand->producer);
    json_frame(json, "source", &operand->producer_source);
    json_close(json, '}');
  }
  json_close(json, '}');
}

static void write_path(struct json *json, const struct finding *finding) {
  json_open(json, "path", '[');
  for (const struct finding_hop *hop = finding->path; hop < finding->path + finding->hop_count;
       hop++) {
    json_open(json, NULL, '{');
    json_string(json, "op", hop->op);
    json_string(json, "phase", phase_name(hop->phase));
    json_optional(json, "note", hop->note);
    json_count(json, "omitted_before", hop->omitted_before);
    json_frame(json, "source", &hop->source);
    json_close(json, '}');
  }
  json_close(json, ']');
}

static void write_if(struct json *json, const char *key, bool is_known, uint64_t count) {
  if (is_known)
    json_count(json, key, count);
  else
    json_null(json, key);
}

/* The fields that findings, related origins and harmless ones all have. */
static void write_origin_fields(struct json *json, const struct entry *entry, bool with_stack) {
  static const char *const origins[] = {"birth",   "entered", "constant", "unwritten", "received",
                                        "unknown", "filter",  "trap",     "spike",     "frozen"};
  const struct finding *finding = &entry->finding;
  char cause[2048];
  struct text text = TEXT_OVER(cause);
  text_add_cause(&text, finding);
  json_string(json, "headline", TEXT_OF(text_add_headline, finding));
  json_string(json, "kind",
              finding->origin >= ORIGIN_SPIKE ? origins[finding->origin]
                                              : class_name(finding->kind));
  json_string(json, "origin", origins[finding->origin]);
  json_string(json, "op", finding->op);
  json_optional(json, "forward_op", finding->forward_op);
  json_string(json, "phase", phase_name(finding->phase));
  json_count(json, "step", finding->step);
  json_count(json, "rank", entry->process->info.rank);
  json_count(json, "pid", entry->process->info.pid);
  json_string(json, "name", finding->scope);
  json_frame(json, "source", stack_source(&finding->stack));
  json_frame(json, "library_source", stack_library(&finding->stack));
  json_string(json, "fault", finding->fault);
  json_string(json, "explanation", cause);
  json_string(json, "hint", finding->hint);
  json_optional(json, "note", finding->note);
  write_if(json, "sample", finding->sample.has_index, finding->sample.index);
  write_if(json, "batch_row", finding->sample.has_row, finding->sample.row);
  json_optional(json, "batch_files", finding->sample.files);
  write_if(json, "epoch", finding->epoch, finding->epoch);
  write_if(json, "batch", finding->epoch, finding->batch);
  json_count(json, "count", entry->count);
  json_count(json, "last_step", entry->last_step);
  json_open(json, "ranks", '[');
  LIST_EACH (rank, entry->ranks) {
    json_count(json, NULL, *rank);
  }
  json_close(json, ']');
  json_open(json, "stack", '[');
  for (uint32_t i = 0; with_stack && i < finding->stack.count; i++)
    if (frame_has_place(&finding->stack.frames[i]))
      json_frame(json, NULL, &finding->stack.frames[i]);
  json_close(json, ']');
  json_open(json, "inputs", '[');
  for (uint32_t i = 0; i < finding->input_count; i++)
    write_operand(json, NULL, &finding->inputs[i]);
  json_close(json, ']');
  json_open(json, "scalars", '[');
  for (uint32_t i = 0; i < finding->scalar_count; i++)
    json_number(json, NULL, finding->scalars[i]);
  json_close(json, ']');
  write_operand(json, "output", &finding->output);
}

static void write_origins(struct json *json, const char *key, const struct summary *summary,
                          const struct entry *root) {
  json_open(json, key, '[');
  for (size_t i = 0, count = 0; i < summary->origins.count; i++) {
    const struct entry *entry = summary->origins.items[i];
    if (entry->root != root || (json->is_brief && count++ >= (root ? 5 : BRIEF_ITEMS)))
      continue;
    json_open(json, NULL, '{');
    write_origin_fields(json, entry, !json->is_brief);
    json_bool(json, "escaped", entry->escaped);
    json_optional(json, "rule", entry->tally.rule);
    json_optional(json, "reason", entry->tally.reason);
    json_close(json, '}');
  }
  json_close(json, ']');
}

static void write_finding(struct json *json, const struct summary *summary,
                          const struct entry *entry) {
  static const char *const sinks[] = {"",       "loss",   "state",  "loss_scale",
                                      "strict", "result", "filter", "check",
                                      "output", "error",  "stall",  "output"};
  static const char *const outcomes[] = {"unknown", "clean", "skipped", "poisoned"};
  const struct outcome *outcome = &entry->finding.outcome;
  json_open(json, NULL, '{');
  write_origin_fields(json, entry, true);
  json_open(json, "received_by", '[');
  LIST_EACH (rank, entry->receivers) {
    json_count(json, NULL, *rank);
  }
  json_close(json, ']');
  json_optional(json, "reached", sinks[entry->finding.reached]);
  json_count(json, "reached_step", entry->finding.reached_step);
  json_optional(json, "reached_name", entry->finding.sink_name);
  json_string(json, "outcome", outcomes[outcome->kind]);
  json_string(json, "outcome_text", TEXT_OF(text_add_outcome, outcome));
  write_if(json, "poisoned_step", outcome->kind == OUTCOME_POISONED, outcome->step);
  write_path(json, &entry->finding);
  if (summary_growth_before(summary, entry))
    json_growth(json, "growth", summary_growth_before(summary, entry));
  write_origins(json, "related", summary, entry);
  json_close(json, '}');
}

void json_warning(struct json *json, const struct entry *entry) {
  json_open(json, NULL, '{');
  write_origin_fields(json, entry, true);
  json_string(json, "text", TEXT_OF(text_add_headline, &entry->finding));
  json_string(json, "reached_name", entry->finding.sink_name);
  json_count(json, "reached_step", entry->finding.reached_step);
  write_path(json, &entry->finding);
  json_close(json, '}');
}

static void write_site(struct json *json, struct process *process, uint32_t site) {
  json_frame(json, "source", process_source(process, site));
}

static void write_traced_tensor(struct json *json, const struct traced_tensor *tensor,
                                bool is_input) {
  static const char *const knowledges[] = {"unknown", "finite", "bound", "measured"};
  json_open(json, NULL, '{');
  json_string(json, "dtype", dtype_info(tensor->dtype)->name);
  json_integers(json, "shape", tensor->shape, tensor->rank);
  if (is_input && tensor->producer)
    json_count(json, "producer", tensor->producer);
  if (!is_input) {
    json_string(json, "known", knowledges[tensor->knowledge]);
    if (tensor->knowledge >= KNOWN_BOUND)
      json_number(json, "absmax", tensor->absmax);
    json_open(json, "holds", '[');
    for (unsigned kind = VALUE_NAN; kind <= VALUE_NEG_INF; kind *= 2)
      if (tensor->classes & kind)
        json_string(json, NULL, class_name(kind));
    json_close(json, ']');
  }
  json_close(json, '}');
}

static void write_op(struct json *json, struct process *process, const struct traced_op *op) {
  json_open(json, NULL, '{');
  json_count(json, "id", op->id);
  json_string(json, "op", process_name(process, op->name));
  json_optional(json, "forward_op", process_name(process, op->forward_name));
  json_string(json, "phase", phase_name(op->phase));
  json_count(json, "step", op->step);
  json_count(json, "thread", op->thread);
  json_string(json, "name", process_name(process, op->scope));
  write_site(json, process, op->site);
  json_count(json, "start_ns", op->start_ns);
  json_count(json, "duration_ns", op->duration_ns);
  json_open(json, "inputs", '[');
  for (uint32_t i = 0; i < op->input_count; i++)
    write_traced_tensor(json, &op->tensors[i], true);
  json_close(json, ']');
  json_open(json, "outputs", '[');
  for (uint32_t i = 0; i < op->output_count; i++)
    write_traced_tensor(json, &op->tensors[op->input_count + i], false);
  json_close(json, ']');
  json_close(json, '}');
}

static void write_activity(struct json *json, struct process *process) {
  json_open(json, "in_flight", '[');
  LIST_EACH (op, process->in_flight) {
    json_open(json, NULL, '{');
    json_string(json, "op", process_name(process, op->name));
    json_count(json, "step", op->step);
    json_count(json, "thread", op->thread);
    write_site(json, process, op->site);
    json_close(json, '}');
  }
  json_close(json, ']');
  json_open(json, "last_ops", '[');
  LIST_EACH (op, process->last_ops) {
    write_op(json, process, op);
  }
  json_close(json, ']');
}

static void write_counts(struct json *json, const struct device_total_record *total) {
  json_count(json, "calls", total->calls);
  json_count(json, "bytes", total->bytes);
  json_count(json, "timed", total->timed);
  json_count(json, "device_ns", total->device_ns);
}

static void write_total(struct json *json, const char *key,
                        const struct device_total_record *total) {
  json_open(json, key, '{');
  write_counts(json, total);
  json_close(json, '}');
}

static void write_devices(struct json *json, struct process *process) {
  static const char *const kinds[] = {"kernel", "graph", "copy", "allocation", "release"};
  struct device_summary devices;
  if (!device_summary_make(&devices, process))
    return;
  json_open(json, "gpu", '{');
  for (size_t kind = 0; kind < ARRAY_LENGTH(kinds); kind++)
    write_total(json, kinds[kind], &devices.of_kind[kind]);
  write_total(json, "scan", &devices.scans);
  json_open(json, "places", '[');
  LIST_EACH (place, devices.places) {
    if (json->is_brief && place - devices.places.items == BRIEF_ITEMS)
      break;
    json_open(json, NULL, '{');
    json_string(json, "kind", kinds[place->kind]);
    json_string(json, "name", demangle(process_name(process, place->name)));
    json_optional(json, "op", process_name(process, place->op));
    write_site(json, process, place->site);
    write_counts(json, place);
    json_close(json, '}');
  }
  json_close(json, ']');
  json_close(json, '}');
  free(devices.places.items);
}

static void write_process(struct json *json, struct process *process) {
  static const char *const modes[] = {"report", "stop", "strict", "off"};
  json_open(json, NULL, '{');
  json_count(json, "pid", process->info.pid);
  json_count(json, "rank", process->info.rank);
  json_string(json, "host", process->info.host);
  json_string(json, "command", process->info.command);
  json_string(json, "folder", base_name(process->folder));
  json_string(json, "state", process_state_name(process->state));
  if (process->state == PROCESS_CRASHED)
    json_count(json, "signal", process->totals.signal);
  if (process->exception.type) {
    json_open(json, "exception", '{');
    json_string(json, "type", process->exception.type);
    write_site(json, process, process->exception.site);
    json_close(json, '}');
  }
  json_string(json, "check_numerics", modes[process->info.check_mode % ARRAY_LENGTH(modes)]);
  json_string(json, "scan",
              process->info.scan_mode == SCAN_ALL     ? "all"
              : process->info.scan_mode == SCAN_GUARD ? "guard"
                                                      : "sinks");
  if (process_idle_ns(process))
    json_count(json, "idle_ns", process_idle_ns(process));
  json_count(json, "steps", process->totals.steps);
  json_count(json, "step_summaries", process->step_summaries);
  json_count(json, "ops", process->totals.ops_traced);
  if (process->last_step.has_loss)
    json_number(json, "last_loss", process->last_step.loss);
  json_open(json, "hooks", '[');
  LIST_EACH (hook, process->hooks) {
    json_string(json, NULL, hook->what);
  }
  json_close(json, ']');
  json_open(json, "unwatched", '[');
  LIST_EACH (notice, process->unwatched) {
    json_string(json, NULL, notice->what);
  }
  json_close(json, ']');
  json_open(json, "damage", '[');
  for (size_t i = 0; i < process->damage.count; i++)
    json_string(json, NULL, process->damage.items[i]);
  json_close(json, ']');
  json_count(json, "out_of_memory", process->shortages.count);
  write_devices(json, process);
  write_activity(json, process);
  json_close(json, '}');
}

static void write_failed_checks(struct json *json, const struct summary *summary) {
  size_t count = 0;
  json_open(json, "failed_checks", '[');
  LIST_EACH (process, summary->run->processes) {
    LIST_EACH (check, process->failed_checks) {
      if (json->is_brief && count++ >= BRIEF_ITEMS)
        break;
      json_open(json, NULL, '{');
      json_string(json, "text", check->text);
      json_count(json, "step", check->step);
      json_count(json, "rank", process->info.rank);
      write_site(json, process, check->site);
      json_close(json, '}');
    }
  }
  json_close(json, ']');
}

void report_json(struct json *json, const char *key, const struct summary *summary) {
  json_open(json, key, '{');
  json_count(json, "schema", SCHEMA);
  json_string(json, "run_id", summary->run->launch);
  json_bool(json, "complete", summary->complete);
  json_count(json, "steps", summary->steps);
  json_count(json, "ops", summary->ops);
  json_count(json, "ops_seen", summary->ops_seen);
  json_count(json, "dropped", summary->dropped);
  json_open(json, "processes", '[');
  LIST_EACH (process, summary->run->processes) {
    if (!json->is_brief || process - summary->run->processes.items < BRIEF_ITEMS)
      write_process(json, process);
  }
  json_close(json, ']');
  json_open(json, "findings", '[');
  for (size_t i = 0; i < summary->findings.count && !(json->is_brief && i == BRIEF_ITEMS); i++)
    write_finding(json, summary, summary->findings.items[i]);
  json_close(json, ']');
  json_open(json, "candidates", '[');
  for (size_t i = 0; i < summary->candidates.count && !(json->is_brief && i == BRIEF_ITEMS); i++)
    write_finding(json, summary, summary->candidates.items[i]);
  json_close(json, ']');
  json_open(json, "missing_ranks", '[');
  LIST_EACH (rank, summary->run->missing_ranks) {
    json_count(json, NULL, *rank);
  }
  json_close(json, ']');
  json_count(json, "pruned_processes", summary->run->pruned_processes);
  json_open(json, "missing_processes", '[');
  LIST_EACH (name, summary->run->missing_processes) {
    json_string(json, NULL, *name);
  }
  json_close(json, ']');
  json_optional(json, "doubt", TEXT_OF(text_add_doubt, summary));
  write_failed_checks(json, summary);
  json_warnings(json, summary);
  write_origins(json, "harmless", summary, NULL);
  json_count(json, "harmless_left_out", summary->origins_left_out);
  json_close(json, '}');
}
