#include "hooks/tensorflow/python/autograph.h"

#include "hooks/kit/frames.h"
#include "hooks/kit/patches.h"
#include "hooks/kit/roles.h"
#include "hooks/tensorflow/python/lines.h"
#include "hooks/tensorflow/registry.h"

#include <limits.h>
#include <string.h>

bool autograph_wrote(const char *file) {
  return starts_with(base_name(file), "__autograph_generated_file");
}

const struct agent_frame *autograph_original(const char *file, uint32_t line) {
  return registry_find(LINE_BY_GENERATED_LINE, line_key(base_name(file), line));
}

/* A location is a named tuple that starts with a file and a line. */
static bool read_location(py_object *location, char file[PATH_MAX], uint32_t *line) {
  py_object *name = py_item(location, 0), *number = py_item(location, 1);
  if (!py_is(name, PY_STR) || !py_is(number, PY_INT))
    return false;
  struct text text = text_over(file, PATH_MAX);
  python_add_string(&text, name);
  *line = (uint32_t)py.PyLong_AsLong(number);
  return true;
}

/* `origin` is a named tuple that starts with a location and a function. */
static void remember_line(py_object *generated_location, py_object *origin) {
  char generated_file[PATH_MAX], file[PATH_MAX];
  uint32_t generated_line;
  const char *function = py_string(py_item(origin, 1));
  struct agent_frame frame = {.file = file, .function = function ? function : "<lambda>"};
  if (!read_location(generated_location, generated_file, &generated_line) ||
      !read_location(py_item(origin, 0), file, &frame.line))
    return;
  frame.role = python_role_of(file);
  /* A function that was defined inside a rewritten one can be rewritten again. */
  registry_put(LINE_BY_GENERATED_LINE, line_key(base_name(generated_file), generated_line),
               autograph_wrote(file) ? autograph_original(file, frame.line) : line_keep(&frame));
}

static patch_wrapper load_ast;

static struct patch load_ast_patch = {"tensorflow.python.autograph.pyct.loader", .name = "load_ast",
                                      .wrapper = load_ast};

/* It returns (module, source, source map). */
static py_object *load_ast(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  py_object *result = patch_call(&load_ast_patch, arguments, keywords);
  py_object *source_map = py_item(result, 2), *location, *origin;
  for (ssize_t at = 0;
       py_is(source_map, PY_DICT) && py.PyDict_Next(source_map, &at, &location, &origin);)
    remember_line(location, origin);
  return result;
}

bool autograph_patch(void) {
  return patch_apply(&load_ast_patch);
}
