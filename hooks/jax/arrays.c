#include "hooks/jax/arrays.h"

#include "common/base/memo.h"

#include <stdlib.h>
#include <string.h>

struct view_memory {
  struct axes axes;
  struct py_buffer buffer;
};

/* By address. An entry is used again by the next array there, so they grow only with the heap. */
static struct memo all_notes;
static void (*deallocate)(py_object *array);

static struct agent_storage storage_of(const py_object *array, uint32_t shard, uint64_t bytes) {
  return (struct agent_storage){(uintptr_t)array ^ (uint64_t)shard << 48, 0, bytes};
}

static void forget_then_deallocate(py_object *array) {
  struct array_notes *notes = (struct array_notes *)memo_find(&all_notes, (uintptr_t)array);
  for (uint32_t shard = 0; notes && shard < notes->shard_count; shard++) {
    struct agent_storage storage = storage_of(array, shard, 0);
    agent_forget(&storage);
  }
  if (notes)
    *notes = (struct array_notes){0};
  deallocate(array);
}

void arrays_start(void) {
  deallocate = (void (*)(py_object *)) * type_slot(jax.array_type, TYPE_DEALLOC);
  *type_slot(jax.array_type, TYPE_DEALLOC) = (void *)forget_then_deallocate;
}

struct array_notes *array_notes(const py_object *array) {
  static struct array_notes none;
  struct array_notes *notes = NULL;
  none = (struct array_notes){0};
  if (!jax_is_array(array) ||
      (notes = (struct array_notes *)memo_find(&all_notes, (uintptr_t)array)))
    return notes ? notes : &none;
  notes = calloc(1, sizeof *notes);
  if (notes && memo_put_growing(&all_notes, (uintptr_t)array, (uintptr_t)notes))
    return notes;
  free(notes);
  agent_needs(NULL);
  return &none;
}

uint64_t array_type_hash(py_object *leaf) {
  struct array_notes *notes = array_notes(leaf);
  if (notes->type_hash)
    return notes->type_hash;
  py_object *shape = py_optional(leaf, "shape"), *dtype = py_optional(leaf, "dtype");
  if (!shape || !dtype)
    return (uintptr_t)py_type(leaf);
  return notes->type_hash = hash_combine(py.PyObject_Hash(shape), py.PyObject_Hash(dtype));
}

py_object *array_shards(py_object *array) {
  py_object *shards = py_get(array, "_arrays");
  bool are_alike = py_length(shards) > 1 && py_is_true(py_get(array, "is_fully_replicated"));
  return are_alike ? py_slice(shards, 0, 1) : shards;
}

py_object *array_under_tracers(py_object *value) {
  while (jax_is_tracer(value))
    value = py_optional(value, "val");
  return value;
}

/* ---- Views ---- */

static struct agent_view *add_view(struct views *views) {
  if (views->count == views->capacity) {
    uint32_t capacity = 2 * views->capacity + 4;
    struct agent_view *items = realloc(views->items, capacity * sizeof *items);
    views->items = items ? items : views->items;
    struct view_memory *memory = realloc(views->memory, capacity * sizeof *memory);
    views->memory = memory ? memory : views->memory;
    if (!agent_needs(items ? memory : NULL))
      return NULL;
    views->capacity = capacity;
  }
  views->memory[views->count].buffer.owner = NULL;
  views->items[views->count] = (struct agent_view){0};
  return &views->items[views->count++];
}

static struct axes *axes_of(struct views *views, const struct agent_view *view) {
  return &views->memory[view - views->items].axes;
}

static void take_type(struct views *views, struct agent_view *view, const struct port *port) {
  view->dtype = port->dtype;
  view->rank = port->rank;
  view->handle = port;
  memcpy(axes_of(views, view)->shape, port->shape, port->rank * sizeof *port->shape);
}

/* The buffer protocol is quicker than a NumPy array, but has no bfloat16. While either lives, no
 * other thread can free or donate the memory. */
static bool read_buffer(struct views *views, struct agent_view *view, py_object *shard,
                        const struct port *port) {
  enum { C_CONTIGUOUS = 0x38 };
  struct py_buffer *buffer = &views->memory[view - views->items].buffer;
  if (!port || !dtype_info(port->dtype)->numpy)
    return false;
  if (py.PyObject_GetBuffer(shard, buffer, C_CONTIGUOUS) != 0) {
    buffer->owner = NULL;
    py_forgive();
    return false;
  }
  take_type(views, view, port);
  for (int axis = 0; axis < buffer->rank && axis < MAX_RANK; axis++)
    axes_of(views, view)->shape[axis] = buffer->shape[axis];
  view->data = buffer->data;
  return true;
}

static void add_shard(struct views *views, py_object *array, uint32_t number, py_object *shard,
                      const struct port *port, uint32_t flags) {
  struct agent_view *view = add_view(views);
  if (!view)
    return;
  if (!read_buffer(views, view, shard, port)) {
    py_object *values = py_at(py_call(shard, "_single_device_array_to_np_array_did_copy", "()"), 0);
    if (is_ndarray(values))
      ndarray_view(values, view, axes_of(views, view));
  }
  uint64_t bytes = dtype_info(view->dtype)->size;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    bytes *= axes_of(views, view)->shape[axis];
  struct array_notes *notes = array_notes(array);
  notes->shard_count = number < notes->shard_count ? notes->shard_count : number + 1;
  view->storage = storage_of(array, number, bytes);
  view->handle = port ? port : notes->port;
  view->role = notes->port ? notes->role : AGENT_ROLE_NONE;
  view->flags = flags;
}

static void add_host_value(struct views *views, py_object *value, const struct port *port,
                           uint32_t flags) {
  bool is_number = py_is(value, PY_INT) || py.PyType_IsSubtype(py_type(value), py.float_type);
  if (!is_ndarray(value))
    value = is_number || py_optional(value, "__array_interface__")
                ? py_call(jax.numpy, "asarray", "(O)", value)
                : NULL;
  struct agent_view *view = value ? add_view(views) : NULL;
  if (!view)
    return;
  *view = ndarray_identify(value);
  ndarray_view(value, view, axes_of(views, view));
  view->handle = port;
  view->flags = flags | (view->rank || port ? 0 : AGENT_VIEW_MEANT);
}

void views_add(struct views *views, py_object *value, const struct port *port, uint32_t flags) {
  value = array_under_tracers(value);
  if (!value || py.PyErr_Occurred() || (port && !port->dtype))
    return;
  if (!jax_is_array(value)) {
    add_host_value(views, value, port, flags);
    return;
  }
  py_object *shards = array_shards(value);
  for (uint32_t i = 0; py_at(shards, i); i++)
    add_shard(views, value, i, py_at(shards, i), port, flags);
}

void views_add_unread(struct views *views, py_object *value, const struct port *port) {
  if (!jax_is_array(value)) {
    views_add(views, value, port, 0);
    return;
  }
  uint32_t count = array_notes(value)->shard_count;
  for (uint32_t shard = 0; shard < count || !shard; shard++) {
    struct agent_view *view = add_view(views);
    if (!view)
      return;
    take_type(views, view, port);
    view->storage = storage_of(value, shard, port->bytes);
    if (view_is_float(view) && (!count || agent_may_be_bad(view)))
      view->dtype = DTYPE_CONTAINER;
  }
}

void views_add_summary(struct views *views, py_object *array, uint32_t shard, py_object *element,
                       const struct port *port) {
  struct agent_view *view = is_ndarray(element) ? add_view(views) : NULL;
  if (!view)
    return;
  take_type(views, view, port);
  view->data = ndarray_identify(element).data;
  view->strides = memset(axes_of(views, view)->strides, 0, sizeof(int64_t[MAX_RANK]));
  view->storage = storage_of(array, shard, dtype_info(port->dtype)->size);
  view->flags = AGENT_VIEW_FRESH;
  array_notes(array)->shard_count = shard + 1;
}

struct agent_view *views_finish(struct views *views) {
  for (uint32_t i = 0; i < views->count; i++) {
    views->items[i].shape = views->memory[i].axes.shape;
    if (views->items[i].strides)
      views->items[i].strides = views->memory[i].axes.strides;
  }
  return views->items;
}

void views_free(struct views *views) {
  for (uint32_t i = 0; i < views->count; i++)
    if (views->memory[i].buffer.owner)
      py.PyBuffer_Release(&views->memory[i].buffer);
  free(views->items);
  free(views->memory);
  *views = (struct views){0};
}
