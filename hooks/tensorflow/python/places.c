#include "hooks/tensorflow/python/places.h"

#include "hooks/kit/cells.h"
#include "hooks/kit/sites.h"
#include "hooks/tensorflow/python/autograph.h"
#include "hooks/tensorflow/python/keras.h"
#include "hooks/tensorflow/python/lines.h"
#include "hooks/tensorflow/registry.h"

#include <string.h>

const struct place nowhere;

/* Frames of the framework that say something of an op if they lie between it and the user's code.
 */
static const struct known_frame {
  const char *file_part, *function;
  enum place_mark mark;
} known_frames[] = {
    {"optimizer", "apply", PLACE_OPTIMIZER},
    {"optimizer", "apply_gradients", PLACE_OPTIMIZER},
    {"optimizer", "scale_loss", PLACE_SCALES_LOSS},
    {"optimizer", "get_scaled_loss", PLACE_SCALES_LOSS},
    {"optimizer", "_scale_loss", PLACE_SCALES_LOSS},
    {"loss_scale_optimizer.py", "_stateful_handle_non_finite_grads", PLACE_LOWERS_LOSS_SCALE},
    {"from_generator_op.py", "flat_map_fn", PLACE_GENERATOR},
    {"from_generator_op.py", "generator_next_fn", PLACE_GENERATOR},
    {"layer.py", "build_wrapper", PLACE_BUILDS_LAYER},
    {"layer.py", "__call__", PLACE_LAYER},
    {"loss.py", "__call__", PLACE_LOSS_FUNCTION},
    {"backprop.py", "jacobian", PLACE_JACOBIAN},
    {"backprop.py", "batch_jacobian", PLACE_JACOBIAN},
    {"backprop.py", "loop_fn", PLACE_JACOBIAN},
    {"saving_lib.py", "_save_state", PLACE_SAVES},
    {"trainer.py", "fit", PLACE_KERAS_LOOP},
    {"trainer.py", "evaluate", PLACE_KERAS_LOOP},
    {"trainer.py", "predict", PLACE_KERAS_LOOP},
};

/* What the frames read so far, innermost first, have shown. */
struct reading {
  struct place place;
  const struct agent_frame *layer_line;
  const struct agent_frame *block; /* the last of AutoGraph's frames, if it ran an if or a loop */
  bool line_lost;      /* AutoGraph's map lacked a frame that may have been the user's */
  bool leaving_metric; /* the next frame that is not a metric's called the metric */
};

static bool is_frame(const struct agent_frame *frame, const char *file_part, const char *function) {
  return frame->role == FRAME_SYSTEM && strcmp(frame->function, function) == 0 &&
         strstr(base_name(frame->file), file_part);
}

static bool runs_layers(const struct agent_frame *frame) {
  return is_frame(frame, "function.py", "_run_through_graph") ||
         is_frame(frame, "functional.py", "_run_internal_graph") ||
         is_frame(frame, "sequential.py", "call") ||
         is_frame(frame, "trainer.py", "compute_loss") ||
         is_frame(frame, "training.py", "compute_loss");
}

static void read_metrics(struct reading *reading, const struct agent_frame *frame) {
  bool in_metric = strcmp(frame->function, "update_state") == 0 ||
                   (frame->role == FRAME_SYSTEM && strstr(base_name(frame->file), "metric"));
  if (in_metric) {
    reading->place.marks |= PLACE_METRIC;
  } else if (reading->leaving_metric && (is_frame(frame, "trainer.py", "train_step") ||
                                         is_frame(frame, "trainer.py", "test_step"))) {
    reading->place.marks |= PLACE_TRACKS_LOSS;
  }
  reading->leaving_metric = in_metric;
}

static void read_known_frames(struct reading *reading, const struct agent_frame *frame) {
  struct place *place = &reading->place;
  if (is_frame(frame, "func_graph.py", "func_graph_from_py_func"))
    place->marks = place->line ? place->marks & ~PLACE_LIBRARY_FUNCTION
                               : place->marks | PLACE_LIBRARY_FUNCTION;
  if (place->line && (is_frame(frame, "backprop.py", "_gradient_function") ||
                      is_frame(frame, "gradients_util.py", "_MaybeCompile")))
    place->marks |= PLACE_OWN_GRADIENT;
  /* An optimizer, a layer or a loss of the user's own has the framework's frames outside theirs. */
  for (size_t i = 0; i < ARRAY_LENGTH(known_frames); i++)
    if ((!place->line ||
         known_frames[i].mark & (PLACE_OPTIMIZER | PLACE_LAYER | PLACE_LOSS_FUNCTION)) &&
        is_frame(frame, known_frames[i].file_part, known_frames[i].function))
      place->marks |= known_frames[i].mark;
}

/* Returns false to leave the frame out. AutoGraph names its copy of a function tf__NAME, and makes
 * each block in it a function of its own, whose callers are no part of the user's stack. */
static bool undo_autograph(struct reading *reading, struct agent_frame *frame) {
  const struct agent_frame *original = autograph_original(frame->file, frame->line);
  const struct agent_frame *block = reading->block;
  reading->line_lost |= !original;
  if (!original)
    return false;
  reading->block = starts_with(frame->function, "tf__") ? NULL : original;
  *frame = *original;
  return !block || strcmp(block->function, frame->function) != 0 ||
         strcmp(block->file, frame->file) != 0;
}

static bool read_frame(const struct python_frame *python, struct agent_frame *frame,
                       void *context) {
  struct reading *reading = context;
  (void)python;
  if (autograph_wrote(frame->file) && !undo_autograph(reading, frame))
    return false;
  /* A built-in layer, op or loss that Keras runs has no line but the one that made it. */
  if (!reading->place.line && reading->layer_line && runs_layers(frame))
    *frame = *reading->layer_line;
  read_metrics(reading, frame);
  read_known_frames(reading, frame);
  if (frame->role == FRAME_USER && !reading->place.line) {
    frame->guessed |= reading->line_lost;
    reading->place.line = line_keep(frame);
  }
  return !strstr(frame->file, "/tensorflow/python/autograph/");
}

const struct place *place_here(void) {
  static atomic_ulong readings;
  struct python_frame innermost;
  if (!python_innermost_frame(&innermost))
    return &nowhere;
  struct reading reading = {.layer_line = keras_layer_line(innermost)};
  uint64_t key = hash_combine(python_stack_key(innermost, NULL) + python_cells_run,
                              (uintptr_t)reading.layer_line);
  struct place *place = registry_find(PLACE_BY_STACK, key);
  if (place)
    return place;
  if (!(place = registry_allocate(sizeof *place)))
    return &nowhere;
  /* A variant of its own makes sure that the frames are read, even if another thread just did. */
  agent_site site = python_site_from(innermost, ++readings, read_frame, &reading);
  *place = reading.place;
  place->site = site;
  registry_put(PLACE_BY_STACK, key, place);
  return place;
}
