#include "hooks/tensorflow/runtime/steps.h"

#include <stdlib.h>

static atomic_bool ever_trained;
/* Since the last step ended. */
static atomic_bool took_gradients, updated;
/* Since the last call began. */
static atomic_bool initialised;
static const struct function *_Atomic latest_differentiator;
static AGENT_THREAD_LOCAL bool taping;

/* Kernels on many threads report the same thing, and need not fight over its cache line. */
static void set(atomic_bool *flag) {
  if (!*flag)
    *flag = true;
}

void steps_note_gradients(void) {
  set(&ever_trained);
  set(&took_gradients);
}

void steps_note_first_value(void) {
  set(&initialised);
}

static bool inside_a_step(void) {
  return taping || origin_is_differentiating();
}

static void end_training_step(void) {
  if (!inside_a_step() && atomic_exchange(&took_gradients, false)) {
    updated = false;
    agent_step();
  }
}

static void end_step_if_updated(void) {
  if (updated)
    end_training_step();
}

void steps_note_update(void) {
  static atomic_bool ends_at_exit;
  if (!took_gradients)
    return;
  set(&updated);
  /* Nothing follows the last step of an eager loop. */
  if (!ends_at_exit && !atomic_exchange(&ends_at_exit, true))
    atexit(end_step_if_updated);
}

void steps_note_data(void) {
  end_step_if_updated();
}

void steps_note_tape(bool recording) {
  if (recording)
    end_training_step();
  taping = recording;
}

void steps_begin_call(const struct function *function) {
  bool differentiates = function->graph->differentiates;
  if (updated || (differentiates && function == latest_differentiator))
    end_training_step();
  initialised = false;
  if (differentiates) {
    latest_differentiator = function;
    set(&ever_trained);
    /* A session runs only a part of its graph, so there the kernels must tell. */
    if (function->stem)
      steps_note_gradients();
  }
}

void steps_end_call(const struct place *caller) {
  if (updated)
    end_training_step();
  else if (!ever_trained && !initialised && !inside_a_step() && !(caller->marks & PLACE_KERAS_LOOP))
    agent_step();
}
