/* Shows a finding to a person. The agent and `tfc report` print the same text. */
#include "common/trace/finding.h"

#include <inttypes.h>
#include <string.h>

#define CALLERS_SHOWN 3

static void paint(struct text *text, const char *code, const struct finding_style *style) {
  if (style->colour)
    text_addf(text, "\033[%sm", code);
}

/* Else there is no sink, or it is the op's own output. */
static bool has_way_to_sink(const struct finding *finding) {
  return (finding->reached != SINK_NONE && finding->reached < SINK_STRICT) ||
         finding->reached >= SINK_CHECK;
}

static void add_sink(struct text *text, const struct finding *finding) {
  static const char *const sinks[] = {[SINK_LOSS] = "the loss",
                                      [SINK_STATE] = "the model's state",
                                      [SINK_LOSS_SCALE] = "the loss scale",
                                      [SINK_CHECK] = "a check",
                                      [SINK_OUTPUT] = "the model's output",
                                      [SINK_ERROR] = "an error",
                                      [SINK_STALL] = "most updates to be dropped",
                                      [SINK_SHOWN] = "the program's output"};
  if (finding->reached == SINK_STATE && is_set(finding->sink_name)) {
    text_add_escaped(text, finding->sink_name);
    return;
  }
  text_add(text, sinks[finding->reached]);
  if ((finding->reached == SINK_ERROR || finding->reached == SINK_SHOWN) &&
      is_set(finding->sink_name)) {
    text_add(text, " (");
    text_add_escaped(text, finding->sink_name);
    text_add(text, ")");
  }
}

static void add_op(struct text *text, const struct finding *finding) {
  text_add_escaped(text, is_set(finding->op) ? finding->op : "an unknown op");
  if (!is_set(finding->forward_op))
    return;
  text_add(text, " (backward of ");
  text_add_escaped(text, finding->forward_op);
  text_add(text, ")");
}

static void add_warning_headline(struct text *text, const struct finding *warning) {
  text_add_escaped(text, warning->sink_name);
  if (warning->origin == ORIGIN_FROZEN) {
    text_addf(text, " has not changed since step %" PRIu64, warning->step);
    return;
  }
  text_addf(text, " spiked at step %" PRIu64 ", starting in ", warning->reached_step);
  add_op(text, warning);
  if (warning->step != warning->reached_step)
    text_addf(text, " at step %" PRIu64, warning->step);
}

void text_add_headline(struct text *text, const struct finding *finding) {
  static const char *const verbs[] = {
      [ORIGIN_BIRTH] = " born in ",
      [ORIGIN_ENTERED] = " that entered through ",
      [ORIGIN_CONSTANT] = " from a constant in ",
      [ORIGIN_UNWRITTEN] = " in memory left unwritten by ",
      [ORIGIN_RECEIVED] = " received in ",
      [ORIGIN_UNKNOWN] = " of unknown origin, seen after ",
      [ORIGIN_FILTER] = " that passes TFC_FILTER came from ",
      [ORIGIN_TRAP] = " trapped in ",
  };
  if (finding->origin >= ORIGIN_SPIKE) {
    add_warning_headline(text, finding);
    return;
  }
  text_add(text, finding->origin == ORIGIN_TRAP ? "candidate: " : "");
  text_add(text, !finding->kind                   ? "a tensor"
                 : finding->kind == VALUE_NAN     ? "NaN"
                 : finding->kind == VALUE_NEG_INF ? "-Inf"
                                                  : "Inf");
  text_add(text, verbs[finding->origin]);
  add_op(text, finding);
  if (finding->origin != ORIGIN_TRAP || finding->step)
    text_addf(text, " at step %" PRIu64, finding->step);
  if (finding->epoch)
    text_addf(text, " (epoch %" PRIu64 ", batch %" PRIu64 ")", finding->epoch, finding->batch);
  if (!has_way_to_sink(finding))
    return;
  text_add(text, finding->reached == SINK_LOSS_SCALE                                ? " collapsed "
                 : finding->reached == SINK_ERROR || finding->reached == SINK_STALL ? " caused "
                                                                                    : " reached ");
  add_sink(text, finding);
  if (finding->reached_step != finding->step)
    text_addf(text, " at step %" PRIu64, finding->reached_step);
}

static void add_producer(struct text *text, const struct finding *finding) {
  if (finding->culprit >= finding->input_count)
    return;
  const struct finding_operand *culprit = &finding->inputs[finding->culprit];
  if (!is_set(culprit->producer))
    return;
  text_add(text, " (from ");
  text_add_escaped(text, culprit->producer);
  if (frame_has_place(&culprit->producer_source)) {
    text_add(text, ", ");
    text_add_place(text, &culprit->producer_source, NULL);
  }
  text_add(text, ")");
}

void text_add_cause(struct text *text, const struct finding *finding) {
  const struct guilty_sample *sample = &finding->sample;
  /* The producer belongs to the operand, which ends the first clause that has one. */
  char first[WIRE_MAX_STRING + 1];
  const char *operand = strstr(finding->explanation, ": ");
  const char *rest = operand ? strstr(operand, "; ") : NULL;
  size_t length = rest ? (size_t)(rest - finding->explanation) : strlen(finding->explanation);
  copy_string(first, length < sizeof first ? length + 1 : sizeof first, finding->explanation);
  text_add_escaped(text, first);
  add_producer(text, finding);
  text_add_escaped(text, rest ? rest : "");
  if (sample->has_index)
    text_addf(text, "; it is in sample %" PRIu64 " of the dataset", sample->index);
  if (sample->has_row)
    text_addf(text, "%s row %" PRIu64 " of the batch", sample->has_index ? "," : "; it is in",
              sample->row);
}

void text_add_outcome(struct text *text, const struct outcome *outcome) {
  static const char *const outcomes[] = {
      [OUTCOME_UNKNOWN] = "unknown: the trace does not show what became of the weights",
      [OUTCOME_CLEAN] = "clean: this did not harm the weights",
      [OUTCOME_SKIPPED] = "unharmed: the update was skipped, or its bad gradients were dropped",
      [OUTCOME_POISONED] = "poisoned since step "};
  text_add(text, outcomes[outcome->kind]);
  if (outcome->kind != OUTCOME_POISONED)
    return;
  text_addf(text, "%" PRIu64 "%s", outcome->step, is_set(outcome->name) ? ", starting with " : "");
  text_add_escaped(text, is_set(outcome->name) ? outcome->name : "");
}

void text_add_label(struct text *text, const char *label, const struct finding_style *style) {
  paint(text, "1;36", style);
  text_addf(text, "  %-6s", label);
  paint(text, "0", style);
  text_add(text, " ");
}

static void add_labelled(struct text *text, const char *label, const char *line,
                         const struct finding_style *style) {
  text_add_label(text, label, style);
  text_add_escaped(text, line);
  text_add(text, "\n");
}

static void add_pointer(struct text *text, const struct frame *frame,
                        const struct finding_style *style) {
  paint(text, "1;34", style);
  text_add(text, "  -->");
  paint(text, "0", style);
  text_add(text, " ");
  text_add_frame(text, frame, style->directory);
}

static void add_source_line(struct text *text, const struct frame *frame,
                            const struct finding_style *style) {
  if (!frame || !is_set(frame->text))
    return;
  paint(text, "1;34", style);
  text_addf(text, "%5" PRIu32 " |", frame->line);
  paint(text, "0", style);
  text_add(text, " ");
  text_add_escaped(text, frame->text);
  text_add(text, "\n");
}

static void add_callers(struct text *text, const struct stack *stack, const struct frame *source,
                        const struct finding_style *style) {
  int shown = 0;
  for (const struct frame *frame = source + 1; frame < stack->frames + stack->count; frame++) {
    if (frame->role != FRAME_USER || !is_set(frame->file))
      continue;
    if (shown++ == CALLERS_SHOWN)
      return;
    text_add(text, frame[-1].inlined ? "      inlined at " : "      called from ");
    text_add_frame(text, frame, style->directory);
    text_add(text, "\n");
  }
}

static void add_location(struct text *text, const struct finding *finding,
                         const struct finding_style *style) {
  const struct frame *source = stack_source(&finding->stack);
  const struct frame *library = stack_library(&finding->stack);
  add_pointer(text, source, style);
  if (is_set(finding->scope)) {
    text_add(text, " (");
    text_add_escaped(text, finding->scope);
    /* The runtime's scopes are paths that an op's name completes. */
    if (source && is_set(source->module) && finding->origin != ORIGIN_TRAP) {
      text_add(text, "/");
      text_add_escaped(text, is_set(finding->forward_op) ? finding->forward_op : finding->op);
    }
    text_add(text, ")");
  }
  text_add(text, source && source->guessed ? ", a guess\n" : "\n");
  add_source_line(text, source, style);
  if (source)
    add_callers(text, &finding->stack, source, style);
  if (library && library != source) {
    add_pointer(text, library, style);
    text_add(text, ", inside that call\n");
    add_source_line(text, library, style);
  }
  if (source && source->resolved && !is_set(source->file) && is_set(source->module) &&
      source->role == FRAME_USER) {
    text_add_label(text, "note", style);
    text_add_escaped(text, base_name(source->module));
    text_add(text, " has no line numbers: build it with -g, and do not strip it\n");
  }
}

static void add_path(struct text *text, const struct finding *finding,
                     const struct finding_style *style) {
  if (!has_way_to_sink(finding) || finding->origin == ORIGIN_UNKNOWN)
    return;
  text_add_label(text, "path", style);
  text_add_escaped(text, finding->op);
  for (const struct finding_hop *hop = finding->path; hop < finding->path + finding->hop_count;
       hop++) {
    if (hop->omitted_before) {
      text_add(text, " -> (");
      text_add_counted(text, hop->omitted_before, "op");
      text_add(text, ")");
    }
    text_add(text, " -> ");
    text_add_escaped(text, hop->op);
    if (is_set(hop->note)) {
      text_add(text, " (");
      text_add_escaped(text, hop->note);
      text_add(text, ")");
    }
  }
  text_add(text, " -> ");
  if (finding->reached == SINK_LOSS || finding->reached == SINK_STALL)
    text_add(text, finding->reached == SINK_LOSS ? "loss" : "a test for NaN");
  else
    add_sink(text, finding);
  text_add(text, "\n");
}

static void add_saved(struct text *text, const struct finding *finding,
                      const struct finding_style *style) {
  const char *file = finding->output.file;
  bool overwritten = false, not_kept = finding->output.facts.keeping == KEPT_NOT;
  for (uint32_t i = 0; i < finding->input_count; i++) {
    const struct finding_operand *input = &finding->inputs[i];
    file = is_set(input->file) ? input->file : file;
    overwritten |= input->facts.keeping == KEPT_OVERWRITTEN;
    not_kept |= input->facts.keeping == KEPT_NOT && dtype_info(input->facts.dtype)->size;
  }
  if (!style->run_folder || (finding->origin != ORIGIN_BIRTH && !is_set(file)))
    return;
  text_add_label(text, "saved", style);
  if (is_set(file)) {
    char folder[256];
    COPY_STRING(folder, file);
    folder[base_name(folder) - folder] = '\0';
    text_add_escaped(text, style->run_folder);
    text_add(text, "/");
    text_add_escaped(text, folder);
    text_add(text, "*.npy");
  } else {
    text_add(text, "nothing");
  }
  if (overwritten)
    text_add(text, "; an input was overwritten in place");
  if (not_kept)
    text_add(text, "; not all tensors were kept (see TFC_SAVE_SIZE)");
  text_add(text, "\n");
}

void text_add_finding(struct text *text, const struct finding *finding,
                      const struct finding_style *style) {
  paint(text, "1;31", style);
  text_add(text, "tfc:");
  paint(text, "0;1", style);
  text_addf(text, " %s%s", style->who ? style->who : "",
            finding->origin >= ORIGIN_SPIKE ? "warning: " : "");
  text_add_headline(text, finding);
  paint(text, "0", style);
  text_add(text, "\n");
  add_location(text, finding, style);
  text_add_label(text, "cause", style);
  text_add_cause(text, finding);
  text_add(text, "\n");
  if (is_set(finding->note))
    add_labelled(text, "note", finding->note, style);
  add_path(text, finding, style);
  if (finding->reached != SINK_SHOWN && finding->origin < ORIGIN_SPIKE &&
      (finding->outcome.kind || (has_way_to_sink(finding) && !style->is_live))) {
    text_add_label(text, "state", style);
    text_add_outcome(text, &finding->outcome);
    text_add(text, "\n");
  }
  if (is_set(finding->hint))
    add_labelled(text, "hint", finding->hint, style);
  add_saved(text, finding, style);
  if (style->run_folder && is_set(finding->sample.files)) {
    text_add_label(text, "batch", style);
    text_add_escaped(text, style->run_folder);
    text_add(text, "/");
    text_add_escaped(text, finding->sample.files);
    text_add(text, "\n");
  }
}
