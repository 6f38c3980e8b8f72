#include "agent/watch/watch.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/recording.h"
#include "agent/blame/blame.h"
#include "agent/explain/findings.h"
#include "agent/tensor/view.h"
#include "agent/trace/store.h"
#include "agent/trace/window.h"
#include "agent/trace/writer.h"
#include "agent/watch/debugger.h"
#include "agent/watch/sample.h"
#include "common/base/log.h"
#include "common/base/memo.h"

#include <stdlib.h>

#define RECENT_SLOTS (1 << 16)

static struct filter *watch, *filter;
static atomic_bool has_compiled, has_started, watch_has_matched;
/* Ids of ops whose output passed TFC_FILTER, and keys of tensors that were dumped. */
static _Atomic uint64_t passed_ops[RECENT_SLOTS], dumped[RECENT_SLOTS];

static struct filter *compile(const char *variable, const char *source, bool takes_bare_name) {
  struct syntax_error error = {0};
  struct filter_context context = {recording.directory, .takes_bare_name = takes_bare_name};
  struct filter *compiled = *source ? filter_parse(source, context, &error) : NULL;
  if (error.at) {
    char what[64], reason[640];
    struct text text = TEXT_OVER(what);
    text_addf(&text, "what %s asks for", variable);
    text = TEXT_OVER(reason);
    text_add_syntax_error(&text, &error);
    agent_unwatched(what, reason);
  }
  return compiled;
}

static void start(void) {
  lock_take(LOCK_DEBUGGER);
  if (!has_compiled) {
    has_compiled = true;
    watch = compile("TFC_WATCH", options_get()->watch, true);
    if (settings.check_mode != CHECK_OFF)
      filter = compile("TFC_FILTER", options_get()->filter, false);
  }
  if (!has_started)
    debugger_start();
  has_started = true;
  lock_drop(LOCK_DEBUGGER);
}

static _Atomic uint64_t *recent(_Atomic uint64_t *table, uint64_t key) {
  return &table[key % RECENT_SLOTS];
}

static bool dump(struct sample *sample) {
  char name[WATCH_FILE_BYTES];
  struct npy_file file;
  watch_file_name(name, sample->key);
  if (!sample_read(sample) || !npy_encode(&file, &sample->dense))
    return false;
  lock_take(LOCK_TRACE);
  bool fits = store_has_room_for_watched(file.header_bytes + file.data_bytes);
  bool saved = fits && store_tensor(WATCH_FOLDER, name, &file);
  lock_drop(LOCK_TRACE);
  free(file.widened);
  if (!fits)
    agent_unwatched("some tensors that TFC_WATCH picks, which may fill half of TFC_MAX_SIZE",
                    "raise that, or narrow the watch, as with `&& step == 100`");
  return saved;
}

static bool dump_if_watched(const struct agent_op *op, struct sample *sample) {
  const struct agent_view *view = sample->view;
  uint64_t key = hash_combine(hash_combine(view->storage.id, op->step),
                              sample->key.is_input ? view->notes.producer : op->id);
  /* A program may name a tensor after making it, so the name is first seen on an input. */
  if (sample->key.is_input && !(sample->label && filter_reads_name(watch) && view_is_whole(view) &&
                                view_is_row_major(view) && *recent(dumped, key) != key))
    return false;
  if (!sample_passes(sample, watch))
    return false;
  watch_has_matched = true;
  *recent(dumped, key) = key;
  return dump(sample);
}

static bool follows_from_a_match(const struct agent_op *op) {
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++)
    if (input->notes.producer &&
        *recent(passed_ops, input->notes.producer) == input->notes.producer)
      return true;
  return false;
}

/* Blame takes its own lock, and judges nothing for a thread that is inside the agent. */
static enum agent_action raise_match(const struct agent_op *op, struct sample *sample) {
  *recent(passed_ops, op->id) = op->id;
  if (follows_from_a_match(op) || !sample_measure(sample))
    return AGENT_GO_ON;
  struct agent_view on_host = *sample->view;
  on_host.data = sample->dense.data;
  on_host.strides = NULL;
  on_host.device = DEVICE_CPU;
  guest_leave();
  enum agent_action action =
      findings_publish(blame_match(op, &on_host, &sample->statistics.census));
  guest_enter();
  return action;
}

static enum agent_action examine(const struct agent_op *op, const struct agent_view *view,
                                 bool is_input) {
  if (!sample_is_possible(view) || view->flags & (AGENT_VIEW_UNWRITTEN | AGENT_VIEW_RECEIVED))
    return AGENT_GO_ON;
  struct sample sample;
  sample_start(&sample, op, view, is_input);
  bool is_new = !is_input && !(view->flags & AGENT_VIEW_ALIAS);
  bool is_traced = window_has_step(op->step);
  struct values_event event = {.key = sample.key, .label = sample.label};
  if (is_new && is_traced && options_get()->hash && sample_read(&sample)) {
    event.has_fingerprint = true;
    event.fingerprint = fingerprint_of(view->dtype, sample.dense.data, view_elements(view));
  }
  event.is_dumped = watch && is_traced && (is_new || is_input) && dump_if_watched(op, &sample);
  bool is_kept = debugger_examine(&sample, is_new);
  if (is_traced && (event.has_fingerprint || event.is_dumped || (is_kept && event.label)))
    write_values(&event);
  bool passes = filter && is_new && sample_passes(&sample, filter);
  enum agent_action action = passes ? raise_match(op, &sample) : AGENT_GO_ON;
  sample_end(&sample);
  return action;
}

static bool wants_inputs(void) {
  return debugger_is_attached() || (watch && filter_reads_name(watch));
}

void watch_op_begins(const struct agent_op *op) {
  if (lock_any_held())
    return;
  if (!has_started)
    start();
  guest_enter();
  debugger_wait();
  for (uint32_t i = 0; wants_inputs() && i < op->input_count; i++)
    if (op->inputs[i].flags & AGENT_VIEW_MUTABLE)
      examine(op, &op->inputs[i], true);
  guest_leave();
}

/* The input of an op that only makes a view may be a whole data set. */
static bool writes_anything(const struct agent_op *op) {
  for (uint32_t i = 0; i < op->output_count; i++)
    if (!(op->outputs[i].flags & AGENT_VIEW_ALIAS))
      return true;
  return false;
}

enum agent_action watch_op_ended(const struct agent_op *op) {
  enum agent_action action = AGENT_GO_ON;
  if (lock_any_held() || !has_started)
    return action;
  guest_enter();
  uint32_t input_count = wants_inputs() && writes_anything(op) ? op->input_count : 0;
  for (const struct agent_view *input = op->inputs; input < op->inputs + input_count; input++)
    if (!(input->flags & AGENT_VIEW_MUTABLE) && !was_overwritten(op, input))
      examine(op, input, true);
  for (uint32_t i = 0; i < op->output_count; i++)
    if (examine(op, &op->outputs[i], false) == AGENT_STOP)
      action = AGENT_STOP;
  guest_leave();

  return action;
}

static void end(void) {
  if (has_started && watch && !watch_has_matched && process_totals->steps)
    log_message(LOG_WARNING, "TFC_WATCH picked no tensor; `lt` in `tfc debug` lists their names");
  debugger_finish();
}

static void reset(enum reset_cause cause) {
  has_started = false;
  /* A forked worker's ops are not what the watch is for. Attaching brings new options. */
  watch_has_matched = cause == RESET_BY_FORK;
  if (cause == RESET_BY_FORK)
    debugger_forget();
  else
    has_compiled = false;
}

AGENT_PART(PART_WATCH, .reset = reset, .end = end);
