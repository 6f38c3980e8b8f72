#include "agent/events/op_log.h"

#include "agent/base/locks.h"
#include "common/base/log.h"
#include "common/settings/options.h"

#include <inttypes.h>
#include <string.h>

static void add_health(struct text *text, const struct agent_view_notes *notes) {
  float absmax;
  memcpy(&absmax, &notes->absmax, sizeof absmax);
  if (notes->knowledge >= KNOWN_BOUND) {
    text_add(text, notes->knowledge == KNOWN_BOUND ? " absmax<=" : " absmax=");
    text_add_number(text, absmax);
  }
  if (notes->classes)
    text_addf(text, " non-finite=%" PRIu64 " (%s%s%s)", notes->bad_count,
              notes->classes & VALUE_NAN ? "NaN" : "",
              notes->classes & VALUE_POS_INF ? (notes->classes & VALUE_NAN ? " Inf" : "Inf") : "",
              notes->classes & VALUE_NEG_INF ? (notes->classes == VALUE_NEG_INF ? "-Inf" : " -Inf")
                                             : "");
  else if (notes->knowledge)
    text_add(text, " finite");
}

static void add_views(struct text *text, const struct agent_view *views, uint32_t count,
                      bool with_health) {
  for (uint32_t i = 0; i < count; i++) {
    text_addf(text, "%s%s", i ? ", " : "", dtype_info(views[i].dtype)->name);
    text_add_list(text, views[i].shape, views[i].rank);
    if (with_health)
      add_health(text, &views[i].notes);
  }
}

static void log_dispatch(const struct agent_op *op, uint64_t duration_ns, int verbosity) {
  char buffer[1200];
  struct text text = TEXT_OVER(buffer);
  text_addf(&text, "step %" PRIu64 " %s %s", op->step, phase_name(op->phase),
            agent_text_of(op->type.name));
  if (op->forward.name)
    text_addf(&text, " of %s", agent_text_of(op->forward.name));
  if (*agent_text_of(op->scope))
    text_addf(&text, " in %s", agent_text_of(op->scope));
  if (verbosity >= 2) {
    text_add(&text, " (");
    add_views(&text, op->inputs, op->input_count, false);
    text_add(&text, ") -> ");
    add_views(&text, op->outputs, op->output_count, true);
    text_addf(&text, ", %" PRIu64 " us", duration_ns / 1000);
  }
  log_verbose("dispatch", "%s", buffer);
}

static void log_placement(const struct agent_op *op) {
  const struct agent_view *view = op->output_count  ? op->outputs
                                  : op->input_count ? op->inputs
                                                    : NULL;
  log_verbose("placement", "Executing op %s in device /device:%s:%" PRIu32,
              agent_text_of(op->type.name), device_type_name(view ? view->device : DEVICE_CPU),
              view ? view->device_index : 0);
}

void op_log(const struct agent_op *op, uint64_t duration_ns) {
  guest_enter();
  int verbosity = log_verbosity("dispatch");
  if (options_get()->log_device_placement && log_enabled(LOG_INFO))
    log_placement(op);
  if (verbosity)
    log_dispatch(op, duration_ns, verbosity);
  guest_leave();
}
