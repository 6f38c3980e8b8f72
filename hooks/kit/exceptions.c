#include "hooks/kit/exceptions.h"

#include "agent/api/events.h"
#include "agent/api/process.h"
#include "common/base/memo.h"
#include "hooks/kit/cells.h"
#include "hooks/kit/objects.h"
#include "hooks/kit/roles.h"

#include <string.h>

/* Gives up the reference to `owner`. */
static py_object *step_to(py_object *owner, const char *name) {
  py_object *value = py_attribute(owner, name);
  py.Py_DecRef(owner);
  return value;
}

/* The text lasts as long as the traceback. */
static const char *text_of_code(py_object *traceback, const char *name) {
  py_object *string = step_to(step_to(py_attribute(traceback, "tb_frame"), "f_code"), name);
  const char *text = py_string(string);
  py.Py_DecRef(string);
  return text ? text : "";
}

static struct agent_frame frame_of(py_object *traceback) {
  py_object *line = py_attribute(traceback, "tb_lineno");
  struct agent_frame frame = {.file = text_of_code(traceback, "co_filename"),
                              .function = text_of_code(traceback, "co_name"),
                              .line = py_is(line, PY_INT) ? (uint32_t)py.PyLong_AsLong(line) : 0};
  frame.role = python_role_of(frame.file);
  python_name_cell(&frame);
  py.Py_DecRef(line);
  return frame;
}

/* A traceback starts at the outermost frame. A long one loses its middle. */
static agent_site site_of(py_object *traceback) {
  struct agent_frame frames[AGENT_MAX_FRAMES];
  size_t count = 0;
  uint64_t key = 1;
  py.Py_IncRef(traceback);
  for (; traceback && traceback != py.none; traceback = step_to(traceback, "tb_next")) {
    size_t moved = count < AGENT_MAX_FRAMES ? count++ : AGENT_MAX_FRAMES / 2;
    memmove(frames + 1, frames, moved * sizeof *frames);
    frames[0] = frame_of(traceback);
    key = hash_combine(hash_combine(key, (uintptr_t)frames->file), frames->line);
  }
  py.Py_DecRef(traceback);
  return count ? agent_site_add(key, frames, count) : 0;
}

static bool may_be_refusal(const char *type) {
  static const char *const types[] = {"AssertionError",     "ValueError",          "RuntimeError",
                                      "FloatingPointError", "ArithmeticError",     "OverflowError",
                                      "Exception",          "InvalidArgumentError"};
  for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
    if (!strcmp(type, types[i]))
      return true;
  return strcasestr(type, "nan") || strcasestr(type, "finite");
}

/* (hook, type, value, traceback). At a prompt, the interpreter lives on. */
void python_note_uncaught(py_object *audit_arguments) {
  py_object *value = py_item(audit_arguments, 2);
  if (!value || py_global("sys", "ps1") || !agent_is_recording())
    return;
  agent_site site = site_of(py_item(audit_arguments, 3));
  py.PyErr_Clear();
  agent_exception(py_class_name(value), site, may_be_refusal(py_class_name(value)));
}
