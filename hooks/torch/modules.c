#include "hooks/torch/modules.h"

#include "common/base/memo.h"
#include "hooks/kit/deferred.h"
#include "hooks/kit/exclusion.h"
#include "hooks/torch/host.h"
#include "hooks/torch/known_code.h"
#include "hooks/torch/tensors.h"

#include <dlfcn.h>
#include <stdlib.h>

#define MAX_DEPTH 32
#define MAX_PATH 256
#define GONE 1 /* a memo cannot forget */

/* Only the first two fields may be read without the GIL, and only while the module is on the
 * reader's stack. */
struct module {
  _Atomic agent_name name;
  atomic_bool in_model;
  uint64_t reading; /* the last that reached it: a shared module keeps its first path */
  bool is_root;
  uint64_t serial;
  py_object *object;
  struct module *next, **link; /* in the list of all that are alive */
  char path[MAX_PATH];
};

static struct memo modules, buffer_owners; /* by object, and by storage */
static struct module *living;
static uint64_t reading;

static struct {
  py_object *(*new_weak_reference)(py_object *, py_object *);
  py_object *(*from_pointer)(const void *);
  void *(*to_pointer)(py_object *);
} api;

bool modules_start(void) {
  static const struct symbol_binding symbols[] = {{"PyWeakref_NewRef", &api.new_weak_reference},
                                                  {"PyLong_FromVoidPtr", &api.from_pointer},
                                                  {"PyLong_AsVoidPtr", &api.to_pointer}};
  return !bind_symbols(RTLD_DEFAULT, symbols, ARRAY_LENGTH(symbols));
}

static struct module *find_module(const py_object *object) {
  uint64_t found = memo_find(&modules, (uintptr_t)object);
  return found > GONE ? (struct module *)found : NULL;
}

const py_object *module_at(struct python_frame frame) {
  return python_seek_frame(&frame, known_code(KNOWN_CODE_MODULE_CALL))
             ? python_frame_variable(&frame, 0)
             : NULL;
}

agent_name module_path(const py_object *object, bool *in_model) {
  const struct module *module = find_module(object);
  *in_model = !module || module->in_model;
  return module ? module->name : 0;
}

uint64_t module_serial(const py_object *object) {
  const struct module *module = find_module(object);
  return module ? module->serial : 0;
}

const char *module_path_text(const py_object *object) {
  return find_module(object)->path;
}

/* ---- A module's entry ends with it, so that the next object at its address is not misnamed ----
 */

static py_object *on_module_death(py_object *address, py_object *arguments) {
  const py_object *object = api.to_pointer(address);
  struct module *module = find_module(object);
  if (module && (*module->link = module->next))
    module->next->link = module->link;
  free(module);
  memo_put(&modules, (uintptr_t)object, GONE);
  py.Py_DecRef(py.PyTuple_GetItem(arguments, 0)); /* the weak reference that add_module kept */
  return py.Py_BuildValue("");
}

static struct module *add_module(py_object *object) {
  static struct py_method method = {"forget_module", on_module_death, PY_METHOD_VARARGS, NULL};
  py_object *address = api.from_pointer(object);
  py_object *callback = address ? py_function(&method, address) : NULL;
  py_object *reference = callback ? api.new_weak_reference(object, callback) : NULL;
  py.Py_DecRef(callback);
  py.Py_DecRef(address);
  struct module *module = reference ? agent_needs(calloc(1, sizeof *module)) : NULL;
  if (module)
    memo_put(&modules, (uintptr_t)object, (uintptr_t)module);
  if (module && find_module(object) == module) {
    static uint64_t added;
    module->serial = ++added;
    module->object = object;
    if ((module->next = living))
      living->link = &module->next;
    module->link = &living;
    return living = module;
  }
  free(module);
  py.Py_DecRef(reference);
  py.PyErr_Clear();
  return NULL;
}

/* ---- Reading ---- */

struct members {
  py_object *table, *value;
  ssize_t position;
  char path[MAX_PATH];
};

static struct members members_of(py_object *object, const char *table) {
  return (struct members){.table = py_own_attribute(object, table)};
}

/* `prefix` may be NULL. */
static bool next_member(struct members *members, const char *prefix) {
  py_object *key;
  while (py_is(members->table, PY_DICT) &&
         py.PyDict_Next(members->table, &members->position, &key, &members->value)) {
    if (!py_is(key, PY_STR))
      continue;
    struct text path = TEXT_OVER(members->path);
    if (prefix)
      text_addf(&path, "%s.", prefix);
    python_add_string(&path, key);
    return true;
  }
  return false;
}

static void name_state(py_object *object, const struct module *module) {
  struct agent_view view;
  for (struct members weights = members_of(object, "_parameters");
       next_member(&weights, module->path);)
    if (tensor_view(tensor_of_object(weights.value), &view))
      view_set_role(&view, AGENT_ROLE_WEIGHT, agent_name_of(weights.path));
  for (struct members buffers = members_of(object, "_buffers");
       next_member(&buffers, module->path);) {
    if (!tensor_view(tensor_of_object(buffers.value), &view))
      continue;
    view_set_role(&view, AGENT_ROLE_BUFFER, agent_name_of(buffers.path));
    memo_put(&buffer_owners, view.storage.id, (uintptr_t)object);
  }
}

static bool has_weights(py_object *object, int depth) {
  for (struct members weights = members_of(object, "_parameters"); next_member(&weights, NULL);)
    if (weights.value != py.none)
      return true;
  for (struct members children = members_of(object, "_modules");
       depth < MAX_DEPTH && next_member(&children, NULL);)
    if (has_weights(children.value, depth + 1))
      return true;
  return false;
}

/* The state of a torchmetrics.Metric is listed here. */
static bool is_metric(py_object *object) {
  return py_own_attribute(object, "_reductions");
}

static const char *prefix_for_children(const struct module *module) {
  return module->is_root ? NULL : module->path;
}

static void read_tree(py_object *object, const char *path, bool is_root, bool in_model, int depth) {
  struct module *module = find_module(object);
  if (depth == MAX_DEPTH || (!module && !(module = add_module(object))) ||
      module->reading == reading)
    return;
  module->reading = reading;
  module->is_root = is_root;
  in_model &= !is_metric(object);
  module->in_model = in_model;
  COPY_STRING(module->path, path);
  module->name = agent_name_of(path);
  name_state(object, module);
  /* torch.compile and FSDP wrap a module in another, which the user does not think of. */
  py_object *table = py_own_attribute(object, "_modules"), *wrapped = NULL;
  if (py_is(table, PY_DICT) && !(wrapped = py.PyDict_GetItemString(table, "_orig_mod")))
    wrapped = py.PyDict_GetItemString(table, "_fsdp_wrapped_module");

  if (wrapped) {
    read_tree(wrapped, is_root ? py_class_name(wrapped) : path, is_root, in_model, depth + 1);
    module->name = module_path(wrapped, &(bool){0});
  }
  for (struct members children = members_of(object, "_modules");
       next_member(&children, prefix_for_children(module));)
    read_tree(children.value, children.path, false, in_model, depth + 1);
}

/* Reads `wanted` if it has been added below `object`, directly or in a container. */
static bool read_late_child(py_object *object, const char *prefix, const py_object *wanted,
                            int levels) {
  for (struct members children = members_of(object, "_modules");
       levels && next_member(&children, prefix);) {
    if (children.value == wanted)
      read_tree(children.value, children.path, false, true, 0);
    if (children.value == wanted ||
        read_late_child(children.value, children.path, wanted, levels - 1))
      return true;
  }
  return false;
}

static void read_new_module(py_object *object, py_object *caller) {
  const struct module *parent = caller ? find_module(caller) : NULL;
  reading++;
  if (!parent) {
    read_tree(object, py_class_name(object), true, has_weights(object, 0), 0);
    return;
  }
  /* One that is made on the spot, as in nn.ReLU()(x), counts as part of its caller. */
  if (!read_late_child(caller, prefix_for_children(parent), object, 2))
    read_tree(object, parent->path, parent->is_root, parent->in_model, MAX_DEPTH - 1);
}

void modules_read_running(void) {
  py_object *running[MAX_DEPTH];
  size_t count = 0;
  struct python_frame frame;
  for (bool more = python_innermost_frame(&frame);
       more && count < MAX_DEPTH && python_seek_frame(&frame, known_code(KNOWN_CODE_MODULE_CALL));
       more = python_outer_frame(&frame))
    running[count++] = python_frame_variable(&frame, 0);
  for (size_t i = count; i-- > 0;)
    if (running[i] && !find_module(running[i]))
      read_new_module(running[i], i + 1 < count ? running[i + 1] : NULL);
}

void modules_read(py_object *object) {
  if (!find_module(object))
    read_new_module(object, NULL);
}

void modules_reread_innermost(void) {
  struct python_frame frame;
  if (!known_code_frame(KNOWN_CODE_MODULE_CALL, &frame))
    return;
  py_object *object = python_frame_variable(&frame, 0);
  const struct module *module = find_module(object);
  if (module)
    name_state(object, module);
}

void modules_reread_all(void) {
  for (const struct module *module = living; module; module = module->next)
    name_state(module->object, module);
}

/* ---- Buffers that are rebound, as by `self.mean = ...`, which runs no op ---- */

static AGENT_THREAD_LOCAL struct {
  py_object *modules[16];
  size_t count;
} rebinding;

static void check_new_buffers(void) {
  struct agent_view view;
  while (rebinding.count) {
    const struct module *module = find_module(rebinding.modules[--rebinding.count]);
    if (!module)
      continue;
    for (struct members buffers = members_of(module->object, "_buffers");
         next_member(&buffers, module->path);)
      if (tensor_view(tensor_of_object(buffers.value), &view) && !agent_role_of(&view, NULL))
        check_in_python(AGENT_SINK_STORED, "setattr", agent_name_of(buffers.path), &view);
    name_state(module->object, module);
  }
}

void modules_note_dead_buffer(const void *storage) {
  uint64_t owner = memo_find(&buffer_owners, (uintptr_t)storage);
  if (owner <= GONE || rebinding.count == ARRAY_LENGTH(rebinding.modules))
    return;
  memo_put(&buffer_owners, (uintptr_t)storage, GONE);
  rebinding.modules[rebinding.count++] = (py_object *)owner;
  python_defer(check_new_buffers);
}
