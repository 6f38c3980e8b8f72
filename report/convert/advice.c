#include "report/convert/advice.h"

#include "common/base/kinds.h"
#include "common/base/system.h"
#include "common/base/text.h"
#include "report/cli/cli.h"

#include <libgen.h>
#include <string.h>
#include <unistd.h>

#define GRAPH_FILE "saved_model.pb"
#define LOAD "python -c 'import sys, keras; model = keras.models.load_model(sys.argv[1]); "
#define TO_TFJS "tensorflowjs_converter --input_format=tf_saved_model"

/* In a command, < stands for the source and > for the output. */
static const struct {
  const char *format, *from_keras, *from_saved_model;
} commands[] = {
    {"savedmodel", LOAD "model.export(sys.argv[2])' < >", "cp -R < >"},
    {"tflite",
     LOAD "import tensorflow as tf; open(sys.argv[2], \"wb\")"
          ".write(tf.lite.TFLiteConverter.from_keras_model(model).convert())' < >",
     "tflite_convert --saved_model_dir=< --output_file=>"},
    {"tfjs", LOAD "model.export(sys.argv[2])' < >.savedmodel && " TO_TFJS " >.savedmodel >",
     TO_TFJS " < >"},
    {"keras", LOAD "model.save(sys.argv[2])' < >",
     "python -c 'import sys, keras; keras.Sequential([keras.layers.TFSMLayer(sys.argv[1], "
     "\"serving_default\")]).save(sys.argv[2])' < >"},
};

static bool is_keras_file(const char *path) {
  const char *ending = strrchr(path, '.');
  return ending && !access(path, F_OK) &&
         (!strcasecmp(ending, ".keras") || !strcasecmp(ending, ".h5") ||
          !strcasecmp(ending, ".hdf5"));
}

/* `path` may name the folder or its graph. Returns the folder, or NULL. */
static const char *find_saved_model(char *path) {
  char graph[PATH_MAX];
  const char *slash = strrchr(path, '/');
  const char *folder = strcmp(slash ? slash + 1 : path, GRAPH_FILE) ? path : dirname(path);
  return join_path(graph, folder, GRAPH_FILE) && !access(graph, F_OK) ? folder : NULL;
}

bool advise_on_tensorflow_model(const char *source, const char *format, const char *output) {
  char copy[PATH_MAX], filled[4 * PATH_MAX];
  copy_string(copy, sizeof copy, source);
  const char *folder = find_saved_model(copy);
  if (!folder && !is_keras_file(source))
    return false;
  size_t row = 0;
  while (row + 1 < ARRAY_LENGTH(commands) && strcmp(commands[row].format, format) != 0)
    row++;
  struct text command = TEXT_OVER(filled);
  for (const char *at = folder ? commands[row].from_saved_model : commands[row].from_keras; *at;
       at++)
    if (*at == '<' || *at == '>')
      text_add_shell_word(&command, *at == '>' ? output : folder ? folder : source);
    else
      text_addf(&command, "%c", *at);
  cli_error("%s is a %s, and tfc converts only its own checkpoints; run: %s", source,
            folder ? "SavedModel" : "Keras file", filled);
  return true;
}
