#include "hooks/jax/host.h"

#include "hooks/jax/arrays.h"

struct jax_library jax;
AGENT_THREAD_LOCAL bool jax_is_aside;
AGENT_THREAD_LOCAL const char *jax_note;
AGENT_THREAD_LOCAL const char *jax_parameters;
static AGENT_THREAD_LOCAL bool must_stop;

static agent_name name_tensor(const struct agent_op *op, const struct agent_view *view) {
  const struct port *port = view->handle;
  (void)op;
  return port ? port->name : 0;
}

static void describe(const struct agent_op *op, struct agent_details *details) {
  (void)op;
  if (jax_note)
    details->note = agent_name_of(jax_note);
}

static void write_call(const struct agent_op *op, struct text *json) {
  (void)op;
  if (jax_parameters)
    text_add(json, jax_parameters);
}

const struct agent_host jax_host = {.write_call = write_call,
                                    .name = "jax",
                                    .copies_unseen = true,
                                    .describe = describe,
                                    .name_tensor = name_tensor};

size_t jax_enter(void) {
  jax_is_aside = true;
  return py_mark();
}

bool jax_leave(size_t mark) {
  if (py.PyErr_Occurred() && py.PyErr_ExceptionMatches(*py.exception)) {
    char remedy[512];
    struct text text = TEXT_OVER(remedy);
    text_add(&text, "report this to tfc, with JAX's version: ");
    py_catch(&text);
    agent_blind("some calls of JAX", remedy);
  }
  py_unwind(mark);
  jax_is_aside = false;
  if (must_stop && !py.PyErr_Occurred())
    py.PyErr_SetString(*py.floating_point_error, agent_stop_message());
  must_stop = false;
  return !py.PyErr_Occurred();
}

void jax_obey(enum agent_action action) {
  must_stop |= action == AGENT_STOP;
}

py_object *jax_refuse(const char *why) {
  if (!py.PyErr_Occurred())
    py.PyErr_SetString(*py.exception, why);
  return NULL;
}

py_object *jax_with(py_object *manager) {
  return py_call(manager, "__enter__", "()") ? manager : NULL;
}

void jax_end_with(py_object *manager) {
  py_object *type, *value, *traceback;
  py.PyErr_Fetch(&type, &value, &traceback);
  py_call(manager, "__exit__", "(OOO)", py.none, py.none, py.none);
  if (type)
    py.PyErr_Restore(type, value, traceback);
}
