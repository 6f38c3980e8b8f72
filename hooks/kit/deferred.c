#include "hooks/kit/deferred.h"

#include "agent/api/events.h"
#include "common/linking/patch.h"
#include "hooks/kit/exclusion.h"
#include "hooks/kit/frames.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
  void (*restore_thread)(void *);
  int (*disable_collector)(void), (*enable_collector)(void);
  int (*set_async_exception)(unsigned long, py_object *);
  py_object *(*new_exception)(const char *, py_object *, py_object *);
  py_object *(*decode)(const char *, ssize_t, const char *);
  void (*set_exception)(py_object *, py_object *);
} api;

static AGENT_THREAD_LOCAL struct {
  void (*work[4])(void);
  size_t count;
  char *message;
} waiting;

static void run_waiting_work(void) {
  int saved_errno = errno;
  py_object *type, *value, *traceback;
  struct py_exclusion exclusion;
  py_exclude_others(&exclusion);
  py.PyErr_Fetch(&type, &value, &traceback);
  bool was_collecting = api.disable_collector();
  while (waiting.count) {
    waiting.work[--waiting.count]();
    py.PyErr_Clear();
  }
  if (was_collecting)
    api.enable_collector();
  py.PyErr_Restore(type, value, traceback);
  py_admit_others(&exclusion);
  errno = saved_errno;
}

static void restore_thread_then_work(void *thread) {
  api.restore_thread(thread);
  if (waiting.count && !py.Py_IsFinalizing())
    run_waiting_work();
}

static bool bind_api(void) {
  static const struct symbol_binding symbols[] = {
      {"PyEval_RestoreThread", &api.restore_thread},
      {"PyGC_Disable", &api.disable_collector},
      {"PyGC_Enable", &api.enable_collector},
      {"PyThreadState_SetAsyncExc", &api.set_async_exception},
      {"PyErr_NewException", &api.new_exception},
      {"PyUnicode_DecodeUTF8", &api.decode},
      {"PyErr_SetObject", &api.set_exception},
  };
  return !bind_symbols(RTLD_DEFAULT, symbols, ARRAY_LENGTH(symbols));
}

bool python_defer_through(void *bindings) {
  return bind_api() &&
         patch_import(bindings, "PyEval_RestoreThread", (void *)restore_thread_then_work);
}

void python_defer(void (*work)(void)) {
  for (size_t i = 0; i < waiting.count; i++)
    if (waiting.work[i] == work)
      return;
  if (waiting.count < ARRAY_LENGTH(waiting.work))
    waiting.work[waiting.count++] = work;
}

/* ---- Raising ---- */

static atomic_bool raising_in_main_thread;

static bool is_main_thread(void) {
  return syscall(SYS_gettid) == getpid();
}

static py_object *take_string(char *message) {
  py_object *string = api.decode(message, (ssize_t)strlen(message), "backslashreplace");
  free(message);
  return string;
}

static int raise_in_main_thread(void *message) {
  raising_in_main_thread = false;
  py_object *string = take_string(message);
  if (string)
    api.set_exception(*py.floating_point_error, string);
  py.Py_DecRef(string);
  return -1;
}

/* Other threads can be sent a class but no instance, so the message goes into a subclass. */
static void raise_in_this_thread(void) {
  py_object *string = take_string(waiting.message);
  waiting.message = NULL;
  py_object *members =
      string ? py.Py_BuildValue("{sN}", "__str__", py.PyObject_GetAttrString(string, "__str__"))
             : NULL;
  py_object *error =
      api.new_exception("builtins.FloatingPointError", *py.floating_point_error, members);
  api.set_async_exception((unsigned long)pthread_self(), error);
  py.Py_DecRef(error);
  py.Py_DecRef(members);
  py.Py_DecRef(string);
}

void python_raise_soon(const char *message) {
  struct python_frame frame;
  char *copy = py.Py_IsFinalizing() || waiting.message ? NULL : agent_needs(strdup(message));
  if (!copy)
    return;
  if (!is_main_thread() && python_innermost_frame(&frame)) {
    waiting.message = copy;
    python_defer(raise_in_this_thread);
  } else if (atomic_exchange(&raising_in_main_thread, true)) {
    free(copy);
  } else if (py.Py_AddPendingCall(raise_in_main_thread, copy) != 0) {
    raising_in_main_thread = false;
    free(copy);
  }
}

bool python_raise_if_main_thread(const char *message) {
  struct python_frame frame;
  if (!is_main_thread() || !python_innermost_frame(&frame) || !bind_api())
    return false;
  python_raise_soon(message);
  return true;
}

/* Of the main thread. */
static struct exception { py_object *type, *value, *traceback; } postponed;

static int raise_postponed(void *unused) {
  (void)unused;
  py.PyErr_Restore(postponed.type, postponed.value, postponed.traceback);
  postponed.type = NULL;
  return -1;
}

void python_postpone_exception(void) {
  py_object *type, *value, *traceback;
  py.PyErr_Fetch(&type, &value, &traceback);
  if (!type)
    return;
  if (!is_main_thread()) {
    api.set_async_exception((unsigned long)pthread_self(), type);
  } else if (!postponed.type && py.Py_AddPendingCall(raise_postponed, NULL) == 0) {
    postponed = (struct exception){type, value, traceback};
    return;
  }
  py.Py_DecRef(type);
  py.Py_DecRef(value);
  py.Py_DecRef(traceback);
}
