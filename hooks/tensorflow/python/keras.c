#include "hooks/tensorflow/python/keras.h"

#include "common/base/text.h"
#include "hooks/kit/patches.h"
#include "hooks/tensorflow/python/places.h"
#include "hooks/tensorflow/registry.h"

struct scope {
  const struct scope *parent;
  const py_object *owner; /* only compared */
  const struct agent_frame *layer_line;
  const char *path;
  agent_name name;
};

static const struct scope outside = {.parent = &outside, .path = ""};
static AGENT_THREAD_LOCAL const struct scope *current = &outside;

agent_name keras_scope(void) {
  return current->name;
}

const struct agent_frame *keras_layer_line(void) {
  return current->layer_line;
}

static const struct scope *inner_scope(const py_object *owner, const char *name) {
  const struct agent_frame *line = registry_find(LINE_BY_LAYER, (uintptr_t)owner);
  uint64_t key = hash_combine(hash_combine(hash_string(name), (uintptr_t)current),
                              hash_combine((uintptr_t)owner, (uintptr_t)line));
  struct scope *scope = registry_find(SCOPE_BY_PARENT, key);
  if (scope)
    return scope;
  if (!(scope = registry_allocate(sizeof *scope)))
    return &outside;
  char buffer[512];
  struct text path = TEXT_OVER(buffer);
  text_add(&path, current->path);
  /* A layer opens its scope again to build itself. */
  if (owner == py.none || owner != current->owner)
    text_addf(&path, "%s%s", path.length ? "/" : "", name);
  *scope = (struct scope){current, owner, line ? line : current->layer_line, registry_copy(buffer),
                          agent_name_of(buffer)};
  registry_put(SCOPE_BY_PARENT, key, scope);
  return scope;
}

static patch_wrapper enter_scope, leave_scope, construct_layer;

#define BACKEND "keras.src.backend.tensorflow"
static struct patch enter_patch = {BACKEND, "name_scope", "__enter__", .wrapper = enter_scope};
static struct patch leave_patch = {BACKEND, "name_scope", "__exit__", .wrapper = leave_scope};
/* Layer.__init__ calls this. Keras reads the signature of __init__, so that must stay as it is. */
static struct patch construct_patch = {"keras.src.layers.layer", "Layer", "_initialize_tracker",
                                       .wrapper = construct_layer};

static py_object *enter_scope(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  py_object *owner = py_attribute(py_item(arguments, 0), "caller");
  py_object *name = py_attribute(py_item(arguments, 0), "name");
  py_object *result = patch_call(&enter_patch, arguments, keywords);
  if (result)
    current = inner_scope(owner, py_string(name) ? py_string(name) : "");
  py.Py_DecRef(name);
  py.Py_DecRef(owner);
  return result;
}

static py_object *leave_scope(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  current = current->parent;
  return patch_call(&leave_patch, arguments, keywords);
}

static py_object *construct_layer(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  const struct place *place = place_here();
  bool part_of_built_in_layer = place->marks & PLACE_BUILDS_LAYER && current->layer_line;
  registry_put(LINE_BY_LAYER, (uintptr_t)py_item(arguments, 0),
               part_of_built_in_layer ? current->layer_line : place->line);
  return patch_call(&construct_patch, arguments, keywords);
}

bool keras_patch(void) {
  return patch_apply(&leave_patch) && patch_apply(&enter_patch) && patch_apply(&construct_patch);
}
