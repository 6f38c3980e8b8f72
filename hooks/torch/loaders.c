#include "hooks/torch/loaders.h"

#include "agent/api/process.h"
#include "hooks/kit/calls.h"
#include "hooks/kit/patches.h"
#include "hooks/torch/tensors.h"

#include <stdlib.h>

#define MAX_TENSORS 16
#define MAX_DEPTH 4
/* On an iterator: a list of the indices that it has drawn, and whose batches it has yet to give. */
#define DRAWN "_tfc_drawn"

static patch_wrapper draw, reset, next_batch;
#define ITERATOR "torch.utils.data.dataloader", "_BaseDataLoaderIter"
static struct patch draw_patch = {ITERATOR, "_next_index", .wrapper = draw};
static struct patch reset_patch = {ITERATOR, "_reset", .wrapper = reset};
static struct patch next_patch = {ITERATOR, "__next__", .wrapper = next_batch};

static py_object *finish(size_t mark, py_object *result) {
  py_forgive();
  py_unwind(mark);
  if (!py.PyErr_Occurred())
    return result;
  py.Py_DecRef(result);
  return NULL;
}

/* A sampler may fill one list again and again, so it is copied. */
static py_object *draw(py_object *unused, py_object *arguments, py_object *keywords) {
  py_object *indices = patch_call(&draw_patch, arguments, keywords),
            *iterator = py_item(arguments, 0);
  (void)unused;
  if (!indices)
    return NULL;
  size_t mark = py_mark();
  if (!py_own_attribute(iterator, DRAWN))
    py_set(iterator, DRAWN, py_list());
  py_object *drawn = py_own_attribute(iterator, DRAWN);
  /* A subclass that has its own __next__ never takes any. */
  if (py_length(drawn) < 4096)
    py_append(drawn,
              py_is(indices, PY_LIST) || py_is(indices, PY_TUPLE) ? py_tuple(indices) : py.none);
  return finish(mark, indices);
}

static py_object *reset(py_object *unused, py_object *arguments, py_object *keywords) {
  size_t mark = py_mark();
  (void)unused;
  py_set(py_item(arguments, 0), DRAWN, py_list());
  finish(mark, NULL);
  return patch_call(&reset_patch, arguments, keywords);
}

struct tensors {
  struct agent_view views[MAX_TENSORS];
  uint32_t count;
};

static void find_tensors(struct tensors *found, py_object *object, int depth) {
  py_object *key, *item;
  if (!object || found->count == MAX_TENSORS || depth > MAX_DEPTH)
    return;
  if (tensor_view(tensor_of_object(object), &found->views[found->count])) {
    found->count++;
  } else if (py_is(object, PY_DICT)) {
    for (ssize_t at = 0; py.PyDict_Next(object, &at, &key, &item);)
      find_tensors(found, item, depth + 1);
  } else if (py_is(object, PY_LIST) || py_is(object, PY_TUPLE)) {
    for (ssize_t i = 0; i < MAX_TENSORS && (item = py_at(object, i)); i++)
      find_tensors(found, item, depth + 1);
  } else if (!py_is(object, PY_STR) && !py_is(object, PY_INT)) {
    item = py_own_attribute(object, "data"); /* of a UserDict, as transformers' batches are */
    find_tensors(found, py_is(item, PY_DICT) ? item : NULL, depth + 1);
  }
}

/* NULL unless they are all whole numbers. */
static int64_t *read_indices(py_object *indices) {
  int64_t *numbers = py_length(indices) ? malloc(py_length(indices) * sizeof *numbers) : NULL;
  bool are_valid = numbers;
  for (ssize_t i = 0; are_valid && py_at(indices, i); i++) {
    py_object *index = py_at(indices, i);
    /* Reading a tensor would be an op. */
    are_valid =
        index != py.none && !tensor_of_object(index) && (numbers[i] = py_integer(index)) >= 0;
  }
  py_forgive();
  if (!are_valid)
    free(numbers);
  return are_valid ? numbers : NULL;
}

static void give_batch(py_object *iterator, py_object *batch, py_object *indices) {
  struct tensors found = {.count = 0};
  find_tensors(&found, batch, 0);
  bool is_in_order = py_own_attribute(iterator, "_in_order") != py_boolean(false);
  int64_t *numbers = is_in_order && found.count ? read_indices(indices) : NULL;
  if (found.count && py_length(indices))
    agent_batch(found.views, found.count, py_length(indices), numbers);
  free(numbers);
}

static py_object *next_batch(py_object *unused, py_object *arguments, py_object *keywords) {
  py_object *batch = patch_call(&next_patch, arguments, keywords), *type, *value, *traceback;
  py_object *iterator = py_item(arguments, 0);
  (void)unused;
  py.PyErr_Fetch(&type, &value, &traceback);
  size_t mark = py_mark();
  py_object *drawn = py_own_attribute(iterator, DRAWN);
  py_object *indices = py_length(drawn) ? py_call(drawn, "pop", "(i)", 0) : NULL;
  if (batch && !agent_is_paused)
    give_batch(iterator, batch, indices);
  batch = finish(mark, batch);
  if (type)
    py.PyErr_Restore(type, value, traceback);
  return batch;
}

bool loaders_watch(void) {
  return patch_apply(&draw_patch) && patch_apply(&reset_patch) && patch_apply(&next_patch);
}
