#include "examples/support/summaries.h"

#include "examples/support/cli.h"

#include <math.h>
#include <stdio.h>

#define HISTOGRAM_INTERVAL 50
#define EMBEDDED 500
#define SHOWN 8
#define FRAMES_PER_SECOND 8000
#define FRAMES_PER_NOTE 2000

void summarise_step(tfc_summary *writer, int64_t step, int64_t steps, double loss,
                    const parameter_list *parameters) {
  tfc_summary_scalar(writer, "loss", step, loss);
  for (size_t i = 0; i < parameters->count; i++)
    if (step % HISTOGRAM_INTERVAL == 0 || step + 1 == steps)
      tfc_summary_histogram(writer, tfc_name_of(parameters->items[i]), step, parameters->items[i]);
  die_on_tfc_error();
}

/* One note for each image: high if the guess is right, and low if not. */
static void summarise_guesses(tfc_summary *writer, int64_t step, tfc_tensor *logits,
                              const int32_t *labels, int count) {
  static float sound[SHOWN][FRAMES_PER_NOTE];
  int32_t guesses[SHOWN] = {0};
  char table[64 * (SHOWN + 1)];
  tfc_read(tfc_argmax(tfc_slice(logits, 0, 0, count, 1), 1), guesses, count * sizeof *guesses);
  int used = snprintf(table, sizeof table, "image | label | guess\n---|---|---\n");
  for (int i = 0; i < count; i++) {
    used += snprintf(table + used, sizeof table - used, "%d | %d | %d\n", i, labels[i], guesses[i]);
    double pitch = (guesses[i] == labels[i] ? 880 : 220) * 2 * M_PI / FRAMES_PER_SECOND;
    for (int frame = 0; frame < FRAMES_PER_NOTE; frame++)
      sound[i][frame] = (float)(0.3 * sin(pitch * frame) * sin(M_PI * frame / FRAMES_PER_NOTE));
  }
  tfc_summary_text(writer, "guesses", step, table);
  tfc_summary_audio(writer, "guesses heard", step,
                    tfc_import(sound, TFC_FLOAT32, TFC_SHAPE((int64_t)count * FRAMES_PER_NOTE)),
                    FRAMES_PER_SECOND);
}

void summarise_model(tfc_summary *writer, int64_t step, const dataset *data, tfc_model_fn *model,
                     void *state) {
  static char texts[EMBEDDED][16];
  const char *labels[EMBEDDED];
  batch examples = batch_new(data, data->test.count < EMBEDDED ? data->test.count : EMBEDDED);
  int shown = examples.count < SHOWN ? (int)examples.count : SHOWN;
  batch_fill_in_order(&examples, data, &data->test, 0);
  for (int64_t i = 0; i < examples.count; i++) {
    snprintf(texts[i], sizeof texts[i], "%d", examples.labels[i]);
    labels[i] = texts[i];
  }
  tfc_pool_begin();
  tfc_shape shape = TFC_SHAPE(examples.count, data->height, data->width, data->channels);
  tfc_tensor *images = tfc_named(tfc_import(examples.pixels, TFC_FLOAT32, shape), "images");
  tfc_tensor *logits = model(state, images);
  tfc_summary_graph(writer, logits);
  tfc_summary_embedding(writer, "logits", logits, labels);
  summarise_guesses(writer, step, logits, examples.labels, shown);
  die_on_tfc_error();
  /* The data may be no pictures, or the library built without them. */
  if (tfc_summary_image(writer, "images", step, tfc_slice(images, 0, 0, shown, 1)) != TFC_OK)
    tfc_message(TFC_WARN, "no images are shown: %s", tfc_error_message());
  tfc_error_clear();
  tfc_pool_end();
  batch_free(&examples);
}
