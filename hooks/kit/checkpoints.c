#include "hooks/kit/checkpoints.h"

#include "agent/api/events.h"
#include "hooks/kit/frames.h"
#include "hooks/kit/slots.h"

#include <limits.h>
#include <string.h>

#define NO_PATH (-1)

static const struct loader {
  const char *file_part, *function;
  int path; /* which of its variables */
} loaders[] = {
    {"/torch/serialization.py", "load", 0},
    {"/torch/nn/modules/module.py", "load_state_dict", NO_PATH},
    {"/safetensors/torch.py", "load_file", 0},
    {"/transformers/modeling_utils.py", "from_pretrained", 1},
    {"/saving/saving_api.py", "load_weights", 1},
    {"/saving/saving_api.py", "load_model", 0},
    {"/checkpoint/checkpoint.py", "restore", 1},
    {"/checkpoint/checkpoint.py", "read", 1},
    {"/training/saver.py", "restore", 2},
};

/* For a path that is no str, which cannot be read without the GIL. */
static AGENT_THREAD_LOCAL char last_opened[160];

void python_note_open(py_object *audit_arguments) {
  static const char *const endings = ".pt .pth .ckpt .bin .tar .h5 .keras .safetensors";
  const char *path = py_string(py_item(audit_arguments, 0));
  const char *ending = path ? strrchr(path, '.') : NULL;
  if (ending && has_word(endings, ending))
    COPY_STRING(last_opened, strlen(path) < sizeof last_opened ? path : base_name(path));
}

static const struct loader *loader_at(const struct python_frame *frame) {
  char function[32], file[PATH_MAX];
  struct text text = TEXT_OVER(function);
  python_add_string(&text, python_frame_function(frame));
  for (const struct loader *loader = loaders; loader < loaders + ARRAY_LENGTH(loaders); loader++) {
    if (strcmp(function, loader->function) != 0)
      continue;
    text = TEXT_OVER(file);
    python_add_string(&text, python_frame_file(frame));
    if (strstr(file, loader->file_part))
      return loader;
  }
  return NULL;
}

/* The outermost loader has the path as the user gave it. */
agent_name python_checkpoint_being_loaded(void) {
  struct python_frame frame;
  const py_object *path = NULL;
  bool is_loading = false, has_file = false;
  for (bool more = python_innermost_frame(&frame); more; more = python_outer_frame(&frame)) {
    const struct loader *loader = loader_at(&frame);
    py_object *given =
        loader && loader->path != NO_PATH ? python_frame_argument(&frame, loader->path) : NULL;
    is_loading |= loader != NULL;
    has_file |= given != NULL;
    path = py_is(given, PY_STR) ? given : path;
  }
  char name[512];
  struct text text = TEXT_OVER(name);
  text_add(&text, path || (has_file && *last_opened) ? "the checkpoint " : "the checkpoint");
  if (path)
    python_add_string(&text, path);
  else if (has_file)
    text_add(&text, last_opened);
  return is_loading ? agent_name_of(name) : 0;
}
