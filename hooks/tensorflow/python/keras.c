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

/* The name of the method by which Keras runs its objects. NULL until one has been made. */
static py_object *_Atomic call_name;

const struct agent_frame *keras_layer_line(struct python_frame frame) {
  for (bool more = call_name; more; more = python_outer_frame(&frame)) {
    const struct agent_frame *line =
        python_frame_function(&frame) == call_name
            ? registry_find(LINE_BY_OBJECT, (uintptr_t)python_frame_argument(&frame, 0))
            : NULL;
    if (line)
      return line;
  }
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
                          agent_label_of(buffer)};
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
  registry_put(LINE_BY_OBJECT, (uintptr_t)py_item(arguments, 0), NULL); /* a dead op's, perhaps */
  registry_put(LINE_BY_LAYER, (uintptr_t)py_item(arguments, 0),
               part_of_built_in_layer ? current->layer_line : place->line);
  return patch_call(&construct_patch, arguments, keywords);
}

/* ---- Objects that open no scope: symbolic ops, losses, and the layers of tf_keras ---- */

/* One that Keras makes for itself gets the line of the object that it makes it for. */
static void note_maker(const py_object *object) {
  if (!call_name)
    call_name = py_name("__call__", strlen("__call__"));
  registry_put(LINE_BY_OBJECT, (uintptr_t)object, place_here()->line);
}

static struct patch maker_patches[5];

#define MAKER(index)                                                                               \
  static py_object *make_##index(py_object *unused, py_object *arguments, py_object *keywords) {   \
    (void)unused;                                                                                  \
    note_maker(py_item(arguments, 0));                                                             \
    return patch_call(&maker_patches[index], arguments, keywords);                                 \
  }
MAKER(0)
MAKER(1)
MAKER(2)
MAKER(3)

static py_object *make_node(py_object *unused, py_object *arguments, py_object *keywords) {
  py_object *operation = keywords ? py.PyDict_GetItemString(keywords, "operation") : NULL;
  py_object *layer = py_global("keras.src.layers.layer", "Layer");
  (void)unused;
  if (operation && layer && !py.PyType_IsSubtype(py_type(operation), layer))
    note_maker(operation);
  return patch_call(&maker_patches[4], arguments, keywords);
}

static struct patch maker_patches[] = {
    {"keras.src.losses.loss", "Loss", "__init__", .wrapper = make_0},
    {"tf_keras.src.engine.base_layer", "Layer", "_init_set_name", .wrapper = make_1},
    {"tf_keras.src.losses", "Loss", "_set_name_scope", .wrapper = make_2},
    {"tf_keras.src.engine.compile_utils", "Container", "__init__", .wrapper = make_3},
    {"keras.src.ops.node", "Node", "__init__", .wrapper = make_node}};

bool keras_patch(void) {
  bool is_done =
      patch_apply(&leave_patch) && patch_apply(&enter_patch) && patch_apply(&construct_patch);
  for (size_t i = 0; i < ARRAY_LENGTH(maker_patches); i++)
    is_done &= patch_apply(&maker_patches[i]);
  return is_done;
}
