/* What is known of a module that is called at the top level, and what is kept of one call. All of
 * this needs the GIL. */
#ifndef HOOKS_TORCH_GUARD_MODEL_H
#define HOOKS_TORCH_GUARD_MODEL_H

#include "hooks/kit/calls.h"
#include "hooks/torch/threads.h"

#define MAX_CALL_TENSORS 32

struct model {
  uint32_t number;
  agent_name name;
  bool is_studied[2]; /* without gradients, and with */
  atomic_bool is_refused;
  uint32_t traits;
  int32_t gpu;         /* or -1 */
  unsigned generators; /* those that it draws from: see state.h */
  bool updates_statistics, writes_buffers, sets_attributes;
};

struct model_call {
  struct model *model;
  py_object *module, *arguments, *keywords; /* the last two have lists and dicts of their own */
  struct place place;
  size_t tensor_count;
  struct {
    py_object *value; /* borrowed from the arguments */
    long version;
  } tensors[MAX_CALL_TENSORS];

  /* As they were before the call. Each may be NULL. */
  py_object *attributes, *generator_states, *modes;
  unsigned generators;
  py_object *autocast_types[2];
  int32_t gpu; /* or -1 */

  uint64_t maker, first_node, end_node;
  py_object *seeds; /* in a backward pass: the gradients of its results, by their indices */
  uint64_t reserved_bytes;
  bool is_hidden, is_out_of_room;
};

/* NULL if the module has not been read, or memory has run out. */
struct model *model_of(py_object *module);
/* From now on its children are tried in its place. Says why, unless `why` is NULL. Needs no GIL. */
void model_refuse(struct model *model, const char *why);
/* From now on every call of a model is watched in full. Says why. Needs no GIL. */
void model_refuse_all(const char *why);
extern atomic_bool models_are_refused;

/* A capsule that owns the call, as a temporary. NULL, with the reason, if the arguments will not
 * do. */
py_object *model_call_new(struct model *model, py_object *module, py_object *arguments,
                          py_object *keywords, struct text *why);
/* Lets go of all that the call holds. */
void model_call_clear(struct model_call *call);

static inline struct model_call *call_in(py_object *capsule) {
  return py.PyCapsule_GetPointer(capsule, NULL);
}

/* A copy of nested tuples, lists and dicts, with `map` applied to each tensor. */
typedef py_object *tensor_mapper(py_object *tensor, void *context);
py_object *model_map_arguments(py_object *value, tensor_mapper *map, void *context,
                               struct text *why);
/* A tuple of the tensors in what a call has returned. */
py_object *model_results(py_object *result);

/* Borrowed. Each visits what the module and all below it have in a table such as "_parameters". */
typedef void member_visitor(py_object *member, void *context);
void model_each_member(py_object *module, const char *table, member_visitor *visit, void *context);
void model_each_module(py_object *module, member_visitor *visit, void *context);

/* Module._call_impl as PyTorch has it. */
py_object *model_run(py_object *module, py_object *arguments, py_object *keywords);
extern struct patch module_call_patch;

#endif
