#include "hooks/torch/guard/model.h"

#include "common/base/log.h"
#include "common/base/memo.h"
#include "hooks/kit/patches.h"
#include "hooks/torch/compile/inputs.h"
#include "hooks/torch/compile/nodes.h"
#include "hooks/torch/modules.h"
#include "hooks/torch/tensors.h"

#include <stdlib.h>
#include <string.h>

#define MAX_MODELS 8192
#define MAX_NESTING 32
#define MOST_MESSAGES 8

atomic_bool models_are_refused;
struct patch module_call_patch = {"torch.nn.modules.module", "Module", "_call_impl",
                                  .wrapper = NULL};

struct model *model_of(py_object *module) {
  static struct memo models; /* by a module's serial number */
  static uint32_t count;
  uint64_t serial = module_serial(module);
  struct model *model = serial ? (struct model *)memo_find(&models, serial) : NULL;
  if (model || !serial || count == MAX_MODELS || !(model = agent_needs(calloc(1, sizeof *model))))
    return model;
  model->number = ++count;
  model->name = module_path(module, &(bool){0});
  memo_put(&models, serial, (uintptr_t)model);
  return model;
}

void model_refuse(struct model *model, const char *why) {
  static atomic_int messages;
  if (!atomic_exchange(&model->is_refused, true) && why && !models_are_refused &&
      messages++ < MOST_MESSAGES)
    log_message(LOG_INFO,
                "TFC_SCAN=guard cannot run %s again, as it %s; its own ops are watched in full, "
                "and the modules in it become smaller regions",
                agent_text_of(model->name), why);
}

void model_refuse_all(const char *why) {
  if (!atomic_exchange(&models_are_refused, true))
    log_message(LOG_INFO, "TFC_SCAN=guard watches every model in full, as %s", why);
}

py_object *model_run(py_object *module, py_object *arguments, py_object *keywords) {
  return py_apply(module_call_patch.original,
                  py_call(py_build("(O)", module), "__add__", "(O)", arguments), keywords);
}

/* ---- Modules ---- */

static void each_module(py_object *module, member_visitor *visit, void *context, int depth) {
  py_object *children = py_own_attribute(module, "_modules"), *key, *child;
  visit(module, context);
  for (ssize_t i = 0; depth < MAX_NESTING && py_is(children, PY_DICT) &&
                      py.PyDict_Next(children, &i, &key, &child);)
    if (child != py.none)
      each_module(child, visit, context, depth + 1);
}

void model_each_module(py_object *module, member_visitor *visit, void *context) {
  each_module(module, visit, context, 0);
}

struct table_visit {
  const char *table;
  member_visitor *visit;
  void *context;
};

static void visit_table(py_object *module, void *context) {
  const struct table_visit *how = context;
  py_object *table = py_own_attribute(module, how->table), *key, *member;
  for (ssize_t i = 0; py_is(table, PY_DICT) && py.PyDict_Next(table, &i, &key, &member);)
    if (member != py.none)
      how->visit(member, how->context);
}

void model_each_member(py_object *module, const char *table, member_visitor *visit, void *context) {
  model_each_module(module, visit_table, &(struct table_visit){table, visit, context});
}

/* ---- Arguments and results ---- */

static bool is_immutable(py_object *value) {
  return value == py.none || py_is(value, PY_INT) || py_is(value, PY_STR) ||
         is_among(py_class_name(value), "float bytes torch.dtype torch.device torch.Size");
}

struct mapping {
  tensor_mapper *map;
  void *context;
  struct text *why;
};

static py_object *map_value(const struct mapping *how, py_object *value, int depth) {
  const char *class = py_class_name(value);
  if (is_among(class, "Tensor Parameter") && tensor_of_object(value) &&
      tensor_form(tensor_of_object(value)) == TENSOR_DENSE)
    return how->map(value, how->context);
  if (is_immutable(value))
    return value;
  if (!is_among(class, "tuple list dict") || depth == MAX_NESTING) {
    text_addf(how->why, "takes a %s, which tfc cannot copy", class);
    return NULL;
  }
  py_object *key, *item, *copy = py_build(py_is(value, PY_DICT) ? "{}" : "[]");
  for (ssize_t i = 0; copy && py_is(value, PY_DICT) && py.PyDict_Next(value, &i, &key, &item);)
    if (!(item = map_value(how, item, depth + 1)) || py.PyObject_SetItem(copy, key, item) != 0)
      return NULL;
  PY_EACH (part, py_is(value, PY_DICT) ? NULL : value)
    if (!(item = map_value(how, part, depth + 1)) || py.PyList_Append(copy, item) != 0)
      return NULL;
  return py_is(value, PY_TUPLE) ? py_tuple(copy) : copy;
}

py_object *model_map_arguments(py_object *value, tensor_mapper *map, void *context,
                               struct text *why) {
  return value ? map_value(&(struct mapping){map, context, why}, value, 0) : NULL;
}

static void add_results(py_object *list, py_object *value, int depth) {
  py_object *key, *item;
  if (!list || depth == MAX_NESTING)
    return;
  if (tensor_of_object(value))
    py.PyList_Append(list, value);
  for (ssize_t i = 0; py_is(value, PY_DICT) && py.PyDict_Next(value, &i, &key, &item);)
    add_results(list, item, depth + 1);
  PY_EACH (part, py_is(value, PY_TUPLE) || py_is(value, PY_LIST) ? value : NULL)
    add_results(list, part, depth + 1);
}

py_object *model_results(py_object *result) {
  py_object *list = result ? py_build("[]") : NULL;
  add_results(list, result, 0);
  return py_tuple(list);
}

/* ---- Calls ---- */

void model_call_clear(struct model_call *call) {
  py_object **held[] = {&call->module,
                        &call->arguments,
                        &call->keywords,
                        &call->attributes,
                        &call->generator_states,
                        &call->modes,
                        &call->autocast_types[0],
                        &call->autocast_types[1],
                        &call->seeds};
  call->tensor_count = 0;
  for (size_t i = 0; i < ARRAY_LENGTH(held); i++) {
    py_object *object = *held[i];
    *held[i] = NULL;
    py.Py_DecRef(object);
  }
  agent_replay_release(call->reserved_bytes);
  call->reserved_bytes = 0;
}

static void free_call(py_object *capsule) {
  model_call_clear(call_in(capsule));
  free(call_in(capsule));
}

static py_object *note_tensor(py_object *tensor, void *context) {
  struct model_call *call = context;
  if (call->tensor_count == MAX_CALL_TENSORS)
    return NULL;
  call->tensors[call->tensor_count].value = tensor;
  call->tensors[call->tensor_count++].version = inputs_version(tensor);
  return tensor;
}

py_object *model_call_new(struct model *model, py_object *module, py_object *arguments,
                          py_object *keywords, struct text *why) {
  struct model_call *call = agent_needs(calloc(1, sizeof *call));
  py_object *capsule = call ? py_temporary(py.PyCapsule_New(call, NULL, free_call)) : NULL;
  if (!capsule) {
    free(call);
    return NULL;
  }
  call->model = model;
  call->module = py_keep(module);
  call->arguments = py_keep(model_map_arguments(arguments, note_tensor, call, why));
  call->keywords =
      py_keep(call->arguments ? model_map_arguments(keywords, note_tensor, call, why) : NULL);
  if (call->arguments && (call->keywords || !keywords))
    return capsule;
  if (!why->length)
    text_addf(why, "takes more than %d tensors", MAX_CALL_TENSORS);
  return NULL;
}
