#include "common/base/kinds.h"
#include "common/base/log.h"
#include "common/base/system.h"
#include "report/cli/cli.h"
#include "report/convert/advice.h"
#include "report/convert/model.h"
#include "runtime/io/features.h"
#include "runtime/io/new_file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PARTS 2

#if HAS_PROTOBUF
#define WITH_PROTOBUF(writer) writer
#else
#define WITH_PROTOBUF(writer) NULL
#endif

static const struct format {
  const char *name, *use;
  struct {
    const char *file; /* in the folder; NULL if the format is one file */
    bool (*write)(FILE *out, const struct model *model);
  } parts[MAX_PARTS];
} formats[] = {
    {"savedmodel", "tf.saved_model.load", {{"saved_model.pb", WITH_PROTOBUF(write_saved_model)}}},
    {"tflite", "the LiteRT interpreter", {{NULL, write_tflite}}},
    {"tfjs",
     "tf.loadLayersModel",
     {{TFJS_WEIGHTS_FILE, write_tfjs_layer_weights}, {"model.json", write_tfjs_layers}}},
    {"keras", "keras.models.load_model", {{NULL, write_keras}}},
};

/* TF.js has no layers for attention, so only a chain is written as layers. */
static const struct format tfjs_graph = {
    "tfjs",
    "tf.loadGraphModel",
    {{TFJS_WEIGHTS_FILE, WITH_PROTOBUF(write_tfjs_graph_weights)},
     {"model.json", WITH_PROTOBUF(write_tfjs_graph)}}};

static bool has_writer(const struct format *format) {
  return format->parts[0].write ||
         !cli_error("this tfc was built without %s; install libprotobuf-c-dev and "
                    "protobuf-c-compiler, and build it again",
                    format->name);
}

static const struct format *find_format(const char *name) {
  const char *names[ARRAY_LENGTH(formats)];
  for (size_t i = 0; i < ARRAY_LENGTH(formats); i++)
    if (!strcasecmp(name, names[i] = formats[i].name))
      return &formats[i];
  cli_unknown("format", name, names, ARRAY_LENGTH(names), "tfc convert --help");
  return NULL;
}

static bool refuse_path(const char *path) {
  return !cli_error("cannot write %s: %s; name another place with -o", path, strerror(errno));
}

/* The parts are renamed only once all are written, so a failed write leaves no half model. */
static bool write_parts(const struct format *format, const struct model *model, const char *path) {
  static struct new_file files[MAX_PARTS];
  char joined[PATH_MAX];
  bool is_folder = format->parts[0].file, existed = !access(path, F_OK);
  bool is_whole = !is_folder || make_folders(path) || refuse_path(path);
  size_t count = 0;
  for (; is_whole && count < MAX_PARTS && format->parts[count].write; count++) {
    if ((is_folder && !join_path(joined, path, format->parts[count].file)) ||
        !new_file_open(&files[count], is_folder ? joined : path, 0666))
      is_whole = refuse_path(path);
    else
      is_whole =
          format->parts[count].write(files[count].stream, model) &&
          ((!fflush(files[count].stream) && !ferror(files[count].stream)) || refuse_path(path));
  }
  for (size_t i = 0; i < count; i++)
    if (is_whole)
      is_whole = new_file_close(&files[i], true) || refuse_path(path);
    else
      new_file_abandon(&files[i]);
  if (!is_whole && is_folder && !existed)
    rmdir(path);
  return is_whole;
}

static int convert(const char *source, const struct format *format, bool quantizes,
                   const char *path) {
  char error[CHECKPOINT_ERROR_BYTES] = "this tfc was built without checkpoints; install "
                                       "libjansson-dev and zlib1g-dev, and build it again";
  struct checkpoint_file file;
  struct model model = {.quantizes = quantizes,
                        .keeps_whole_layers = format->parts[0].write == write_keras};
  struct stat from, to;
  if (!stat(source, &from) && !stat(path, &to) && from.st_dev == to.st_dev &&
      from.st_ino == to.st_ino)
    return cli_error("%s is the checkpoint itself; name another place with -o", path);
  if (!HAS_JANSSON || !checkpoint_file_read(&file, source, error))
    return advise_on_tensorflow_model(source, format->name, path) ? EXIT_BAD_INPUT
                                                                  : cli_error("%s", error);
  bool is_done = model_make(&model, &file, format->name);
  if (is_done && format->parts[0].write == write_tfjs_layer_weights && !model_is_chain(&model))
    format = &tfjs_graph;
  is_done = is_done && has_writer(format) && write_parts(format, &model, path);
  if (is_done)
    log_message(LOG_INFO, "wrote %s, from `%s` to `%s`; open it with %s", path, model.input_name,
                model.output_name, format->use);
  model_free(&model);
  checkpoint_file_free(&file);
  return is_done ? EXIT_DONE : EXIT_BAD_INPUT;
}

int verb_convert(int argc, char **argv) {
  const char *name = NULL, *path = NULL, *quantize = NULL;
  const struct cli_option options[] = {
      {"to", "FORMAT", "savedmodel or tfjs (a folder); tflite or keras (a file)", &name, 0},
      {"output", "PATH", "where to write it", &path, 'o'},
      {"quantize", "int8", "for tflite: store the larger kernels in 8 bits", &quantize, 0},
      {0}};
  struct cli_verb verb = {"convert", "FILE --to FORMAT -o PATH",
                          "Writes a checkpoint's model for serving.", options, .most_operands = 1};
  int status;
  if (!cli_parse(&verb, argc, argv, &status))
    return status;
  if (!verb.operands[0] || !name || !path || !*path)
    return cli_error("convert needs a checkpoint, a format and a path, as in `tfc convert "
                     "model.safetensors --to tflite -o model.tflite`");
  const struct format *format = find_format(name);
  if (!format || !has_writer(format))
    return EXIT_BAD_INPUT;
  if (quantize && (strcasecmp(quantize, "int8") != 0 || format->parts[0].write != write_tflite))
    return cli_error("--quantize takes only int8, and only with --to tflite");
  const char *ending = strrchr(path, '.');
  if (format->parts[0].write == write_keras && (!ending || strcmp(ending, ".keras") != 0))
    log_message(LOG_WARNING, "Keras opens only files whose names end in .keras");
  return convert(verb.operands[0], format, quantize, path);
}
