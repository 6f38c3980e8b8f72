#include "hooks/tensorflow/python/profiler.h"

#include "agent/api/events.h"
#include "hooks/kit/patches.h"
#include "hooks/tensorflow/registry.h"

static patch_wrapper construct, enter, leave;

#define MODULE "tensorflow.python.profiler.trace"
static struct patch construct_patch = {MODULE, "Trace", "__init__", .wrapper = construct};
static struct patch enter_patch = {MODULE, "Trace", "__enter__", .wrapper = enter};
static struct patch leave_patch = {MODULE, "Trace", "__exit__", .wrapper = leave};

/* A Trace keeps its name only while a profiler runs. */
static py_object *construct(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  py_object *name = py_item(arguments, 1);
  if (!name && keywords)
    name = py.PyDict_GetItemString(keywords, "name");
  registry_put(TRACE_NAME_BY_OBJECT, (uintptr_t)py_item(arguments, 0),
               (void *)(uintptr_t)agent_label_of(py_string(name)));
  return patch_call(&construct_patch, arguments, keywords);
}

static py_object *enter(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  py_object *result = patch_call(&enter_patch, arguments, keywords);
  if (result)
    agent_scope_begin(
        (uintptr_t)registry_find(TRACE_NAME_BY_OBJECT, (uintptr_t)py_item(arguments, 0)));
  return result;
}

static py_object *leave(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  agent_scope_end();
  return patch_call(&leave_patch, arguments, keywords);
}

bool profiler_patch(void) {
  return patch_apply(&construct_patch) && patch_apply(&leave_patch) && patch_apply(&enter_patch);
}
