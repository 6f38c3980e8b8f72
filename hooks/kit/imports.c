#include "hooks/kit/imports.h"

#include "agent/api/process.h"
#include "common/base/text.h"
#include "hooks/kit/api.h"
#include "hooks/kit/cells.h"
#include "hooks/kit/checkpoints.h"
#include "hooks/kit/exceptions.h"
#include "hooks/kit/exclusion.h"
#include "hooks/kit/frames.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>

/* Guarded by the GIL. */
static python_import_callback *subscribers[12];
static size_t subscriber_count;

static void announce(const char *module) {
  struct py_exclusion exclusion;
  py_exclude_others(&exclusion);
  python_frames_learn();
  for (size_t i = 0; i < subscriber_count; i++)
    if (subscribers[i] && subscribers[i](module))
      subscribers[i] = NULL;
  py_admit_others(&exclusion);
}

static int on_audit_event(const char *event, py_object *arguments, void *unused) {
  static AGENT_THREAD_LOCAL bool announcing;
  (void)unused;
  if (event[0] == 's' && !strcmp(event, "sys.excepthook"))
    python_note_uncaught(arguments);
  if (event[0] == 'o' && !strcmp(event, "open"))
    python_note_open(arguments);
  if (event[0] == 'e' && !strcmp(event, "exec")) {
    python_note_exec(arguments);
    return py.PyErr_Occurred() ? -1 : 0; /* a Ctrl-C */
  }
  if (event[0] != 'i' || strcmp(event, "import") != 0 || announcing)
    return 0;
  int saved_errno = errno;
  announcing = true;
  py_object *name = py.PyTuple_GetItem(arguments, 0);
  const char *module = name ? py.PyUnicode_AsUTF8(name) : NULL;
  if (module)
    announce(module);
  else
    py.PyErr_Clear();
  announcing = false;
  errno = saved_errno;
  return 0;
}

/* An audit hook added before the interpreter has chosen its allocator is freed by the wrong one,
 * which aborts `python -X dev` at exit. Signals are set up after that choice. */
static void add_audit_hook_if_started(void) {
  static atomic_bool is_added;
  if (is_added || !py.PyGILState_GetThisThreadState() || !py.PyGILState_Check())
    return;
  is_added = true;
  py.PySys_AddAuditHook(on_audit_event, NULL);
}

bool python_on_import(python_import_callback *callback) {
  if (!python_api_bind() || subscriber_count == ARRAY_LENGTH(subscribers))
    return false;
  static struct agent_callback on_sigaction = {.run = add_audit_hook_if_started};
  if (!subscriber_count)
    agent_on_sigaction(&on_sigaction);
  subscribers[subscriber_count++] = callback;
  return true;
}

static py_object *catch_up(py_object *self, py_object *arguments) {
  static const char *const modules[] = {"torch", "tensorflow", "jax", "numpy", "builtins"};
  (void)self, (void)arguments;
  python_frames_learn();
  /* A hook attaches at one import, and looks round at the next. */
  for (size_t i = 0; i < 2 * ARRAY_LENGTH(modules); i++)
    if (py.PyDict_GetItemString(py.PyImport_GetModuleDict(), modules[i / 2]))
      announce(modules[i / 2]);
  return py.Py_BuildValue("");
}

/* Frames are learnt from the call through which importlib runs a module, so this makes one. */
static int join_in_main_thread(void *has_joined) {
  static struct py_method method = {"catch_up", catch_up, PY_METHOD_VARARGS, NULL};
  int saved_errno = errno;
  py_object *importlib = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), "_frozen_importlib");
  py_object *exec = py.PyDict_GetItemString(py.PyEval_GetBuiltins(), "exec");
  if (importlib && exec)
    py.Py_DecRef(py.PyObject_CallMethod(importlib, "_call_with_frames_removed", "Os{sN}", exec,
                                        "catch_up()", "catch_up", py_function(&method, NULL)));
  /* A Ctrl-C that came meanwhile is the host's. */
  int result = py.PyErr_Occurred() ? -1 : py.PySys_AddAuditHook(on_audit_event, NULL);
  if (!python_frames_known() && py.PyErr_Occurred())
    agent_blind("Python (it was interrupted as the agent came in)", "start the job again");
  *(atomic_bool *)has_joined = true;
  errno = saved_errno;
  return result;
}

bool python_join_late(atomic_bool *has_joined) {
  return py.Py_AddPendingCall(join_in_main_thread, has_joined) == 0;
}

struct library_search {
  const char *file_name, *path;
};

static int match_library(struct dl_phdr_info *library, size_t size, void *context) {
  struct library_search *search = context;
  (void)size;
  if (strcmp(base_name(library->dlpi_name), search->file_name) != 0)
    return 0;
  search->path = library->dlpi_name;
  return 1;
}

void *python_loaded_library(const char *file_name, const char **path) {
  struct library_search search = {.file_name = file_name};
  if (!dl_iterate_phdr(match_library, &search))
    return NULL;
  if (path)
    *path = search.path;
  return dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
}
