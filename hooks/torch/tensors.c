#include "hooks/torch/tensors.h"

#include "hooks/torch/known_code.h"

#include <stdatomic.h>
#include <string.h>

static struct {
  enum dtype dtype;
  uint8_t size;
  bool lacks_scan;
} dtypes[64];

static struct {
  uint64_t harmless; /* backends, autograd and the like, which leave the values where they are */
  uint64_t dense, coordinates, compressed, nested, opaque, valueless;
} keys;

static struct { int8_t cpu, cuda, meta; } devices;

/* ---- Start-up ---- */

static int dtype_number(const char *name) {
  char symbol[64];
  struct text text = TEXT_OVER(symbol);
  int32_t (*get)(void);
  text_addf(&text, "aoti_torch_dtype_%s", name);
  struct symbol_binding binding = {symbol, &get};
  if (bind_symbols(torch.handle, &binding, 1))
    return -1;
  return get() < (int)ARRAY_LENGTH(dtypes) ? get() : -1;
}

static void learn_dtypes(void) {
  static const struct {
    const char *name;
    enum dtype dtype;
  } names[] = {
      {"float16", DTYPE_F16},
      {"bfloat16", DTYPE_BF16},
      {"float32", DTYPE_F32},
      {"float64", DTYPE_F64},
      {"complex32", DTYPE_COMPLEX32},
      {"complex64", DTYPE_COMPLEX64},
      {"complex128", DTYPE_COMPLEX128},
      {"float8_e5m2", DTYPE_F8_E5M2},
      {"float8_e4m3fn", DTYPE_F8_E4M3FN},
      {"float8_e5m2fnuz", DTYPE_F8_E5M2FNUZ},
      {"float8_e4m3fnuz", DTYPE_F8_E4M3FNUZ},
      {"bool", DTYPE_BOOL},
      {"uint8", DTYPE_U8},
      {"int8", DTYPE_I8},
      {"int16", DTYPE_I16},
      {"int32", DTYPE_I32},
      {"int64", DTYPE_I64},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
    int number = dtype_number(names[i].name);
    if (number < 0)
      continue;
    dtypes[number].dtype = names[i].dtype;
    dtypes[number].size = dtype_info(names[i].dtype)->size;
  }
  int exponent_only = dtype_number("float8_e8m0fnu");
  if (exponent_only >= 0)
    dtypes[exponent_only].lacks_scan = true;
}

/* A key set has a bit for each backend, then one for each other key in order, from Dense. */
static uint64_t keys_named(const char *name, bool as_prefix) {
  int dense_bit = __builtin_ctzll(layout.cpu_keys & ~(uint64_t)1);
  uint64_t found = 0;
  for (int bit = dense_bit; bit < 64; bit++) {
    const char *key = torch.dispatch_key_name((uint16_t)(bit - dense_bit + 1));
    if (as_prefix ? starts_with(key, name) : strcmp(key, name) == 0)
      found |= (uint64_t)1 << bit;
  }
  return found;
}

bool tensors_start(void) {
  learn_dtypes();
  devices.cpu = (int8_t)torch.cpu();
  devices.cuda = (int8_t)torch.cuda();
  devices.meta = TORCH_META;
  keys.dense = keys_named("Dense", false);
  keys.coordinates = keys_named("Sparse", false);
  keys.compressed = keys_named("SparseCsr", false);
  keys.nested = keys_named("NestedTensor", false);
  keys.opaque = keys_named("MkldnnCPU", false);
  keys.valueless = keys_named("Quantized", false) | keys_named("ZeroTensor", false);
  keys.harmless = (keys.dense - 1) | keys_named("Auto", true) |
                  keys_named("ADInplaceOrView", false) | keys_named("Conjugate", false) |
                  keys_named("Negative", false) | keys_named("Named", false);
  return keys.dense && (layout.cpu_keys & ~keys.harmless) == keys.dense;
}

/* ---- Reading ---- */

static const struct geometry *geometry_of(const struct tensor *tensor) {
  return &FIELD(struct geometry, tensor, layout.tensor_geometry);
}

#define SAY_ONCE(say, what, remedy)                                                                \
  do {                                                                                             \
    static atomic_bool said;                                                                       \
    if (!said && !atomic_exchange(&said, true))                                                    \
      say(what, remedy);                                                                           \
  } while (0)

enum tensor_form tensor_form(const struct tensor *tensor) {
  uint64_t own = FIELD(uint64_t, tensor, layout.tensor_keys) & ~keys.harmless;
  if (own == keys.dense)
    return geometry_of(tensor)->device == devices.meta ? TENSOR_NOTHING : TENSOR_DENSE;
  bool has_device = geometry_of(tensor)->flags[0];
  if (!own || !has_device || own & keys.valueless)
    return TENSOR_NOTHING;
  if (own == keys.coordinates || own == keys.compressed)
    return TENSOR_SPARSE;
  if (own == keys.nested)
    return TENSOR_NESTED;
  if ((own & ~keys.dense) == keys.opaque) {
    SAY_ONCE(agent_unwatched, "PyTorch tensors in the mkldnn layout",
             "a bad value is found when to_dense() returns it");
    return TENSOR_NOTHING;
  }
  int8_t device = geometry_of(tensor)->device;
  if (device != devices.cpu && device != devices.cuda && device != devices.meta)
    SAY_ONCE(agent_blind, "PyTorch tensors on a lazy or custom device",
             "run on the CPU to check them");
  return TENSOR_WRAPPER;
}

/* The fields of a sparse tensor follow the key set: two counts and the indices, or two index
 * tensors, and then the values. */
tensor_handle tensor_sparse_values(const struct tensor *tensor) {
  static atomic_bool confirmed[2];
  bool coordinates = FIELD(uint64_t, tensor, layout.tensor_keys) & keys.coordinates;
  tensor_handle values =
      (tensor_handle)((const char *)tensor + layout.tensor_keys) + 3 + coordinates;
  if (confirmed[coordinates])
    return values;
  if (layout_is_dense_tensor(*values) &&
      geometry_of(*values)->dtype == geometry_of(tensor)->dtype) {
    confirmed[coordinates] = true;
    return values;
  }
  SAY_ONCE(agent_unwatched, "sparse PyTorch tensors (unknown layout)",
           "a bad value is found when it reaches a dense tensor");
  return NULL;
}

static const struct tensor *holder_of_values(const struct tensor *tensor, enum tensor_form form) {
  if (form != TENSOR_SPARSE)
    return form == TENSOR_DENSE || form == TENSOR_NESTED ? tensor : NULL;
  tensor_handle values = tensor_sparse_values(tensor);
  return values && tensor_form(*values) == TENSOR_DENSE ? *values : NULL;
}

/* In elements, from the start of the storage to just past the last; 0 if there are none. */
static int64_t extent_of(const struct geometry *geometry, const struct agent_view *view) {
  if (!geometry->element_count || !view->strides)
    return geometry->element_count ? geometry->offset + geometry->element_count : 0;
  int64_t extent = geometry->offset + 1;
  for (uint32_t i = 0; i < view->rank; i++)
    extent += (view->shape[i] - 1) * view->strides[i];
  return extent;
}

/* Ops run on the thread's current stream for their device, in the backward pass too. */
static bool read_stream(struct agent_view *view) {
  if (torch.current_cuda_stream &&
      torch.current_cuda_stream((int32_t)view->device_index, &view->stream) == 0)
    return true;
  SAY_ONCE(agent_blind, "PyTorch tensors on this GPU (its stream cannot be found)",
           "use a CUDA build of PyTorch, or run on the CPU");
  return false;
}

bool tensor_read(const struct tensor *tensor, enum tensor_form form, struct agent_view *view) {
  if (!(tensor = holder_of_values(tensor, form)))
    return false;
  const struct geometry *geometry = geometry_of(tensor);
  const void *storage = FIELD(void *, tensor, layout.tensor_storage);
  if (!storage || geometry->dtype >= ARRAY_LENGTH(dtypes))
    return false;
  torch_storage_prefetch(storage);
  if (dtypes[geometry->dtype].lacks_scan)
    SAY_ONCE(agent_unwatched, "float8_e8m0fnu tensors", "a bad value is found when it is cast");
  if (form == TENSOR_NESTED) {
    view->rank = 1;
    view->shape = &geometry->element_count;
    view->strides = NULL;
  } else {
    bool is_inline = geometry->rank <= INLINE_RANK;
    view->rank = (uint32_t)geometry->rank;
    view->shape = is_inline ? geometry->inline_numbers : geometry->numbers;
    view->strides = view->shape + (is_inline ? INLINE_RANK : geometry->rank);
  }
  int64_t size = dtypes[geometry->dtype].size, extent = extent_of(geometry, view);
  int64_t bytes = FIELD(int64_t, storage, layout.storage_bytes);
  const char *base = FIELD(char *, storage, layout.storage_data);
  /* FSDP, for one, frees the memory of tensors that live on. */
  if (extent * size > bytes || (extent && !base))
    return false;
  view->offset = extent ? (uint64_t)(geometry->offset * size) : 0;
  view->data = base ? base + view->offset : NULL;
  view->storage.id = (uintptr_t)storage;
  view->storage.bytes = (uint64_t)bytes;
  view->handle = tensor;
  view->role = AGENT_ROLE_NONE;
  view->dtype = dtypes[geometry->dtype].dtype;
  view->device = geometry->device == devices.cpu    ? DEVICE_CPU
                 : geometry->device == devices.cuda ? DEVICE_CUDA
                                                    : DEVICE_OTHER;
  view->device_index = geometry->device_index > 0 ? (uint32_t)geometry->device_index : 0;
  view->stream = NULL;
  if (view->device == DEVICE_CUDA && !read_stream(view))
    view->device = DEVICE_OTHER;
  return true;
}

static bool still_matches(const struct agent_view *view) {
  const void *storage = FIELD(void *, view->handle, layout.tensor_storage);
  return storage == view_storage(view) &&
         FIELD(uintptr_t, storage, layout.storage_data) + view->offset == (uintptr_t)view->data &&
         (!view->strides || geometry_of(view->handle)->rank == view->rank);
}

void view_drop_if_stale(struct agent_view *view) {
  if (view->data && !still_matches(view)) {
    view->dtype = DTYPE_OTHER;
    view->rank = 0;
  }
}

/* In both, the count of references follows the table of methods. */
uint32_t tensor_user_count(const struct tensor *tensor) {
  const void *storage = tensor_storage(tensor);
  return FIELD(uint32_t, tensor, sizeof(void *)) +
         (storage ? FIELD(uint32_t, storage, sizeof(void *)) : 0);
}

bool tensor_as_number(const struct tensor *tensor, double *number) {
  struct agent_view view;
  if (!(geometry_of(tensor)->flags[layout.number_flag_byte] & layout.number_flag) ||
      !tensor_read(tensor, TENSOR_DENSE, &view) || view.device != DEVICE_CPU ||
      view.dtype == DTYPE_OTHER || view.dtype == DTYPE_COMPLEX128)
    return false;
  *number = dtype_read(view.dtype, view.data);
  return true;
}

bool tensor_is_trained_leaf(const struct tensor *tensor) {
  return torch.requires_grad(tensor) && !torch.grad_function((tensor_handle)&tensor);
}

const void *tensor_storage(const struct tensor *tensor) {
  tensor = holder_of_values(tensor, tensor_form(tensor));
  return tensor ? FIELD(void *, tensor, layout.tensor_storage) : NULL;
}

/* The tensor follows the object's head, in older releases after a flag. */
static const struct tensor *outer_tensor_of(py_object *object) {
  static size_t offset;
  py_object *type = known_code(KNOWN_CODE_TENSOR_TYPE);
  if (!object || !type || !py.PyType_IsSubtype(py_type(object), type))
    return NULL;
  for (size_t next = py.head_bytes; !offset && next <= py.head_bytes + 8; next += 8)
    if (layout_is_dense_tensor(FIELD(void *, object, next)))
      offset = next;
  return offset ? FIELD(struct tensor *, object, offset) : NULL;
}

/* Borrowed. It reads a slot or the object's own attribute, and never calls __getattr__. */
static py_object *plain_attribute(py_object *object, const char *name) {
  py_object *key = py.PyUnicode_FromString(name);
  py_object *value = key ? py.PyObject_GenericGetAttr(object, key) : NULL;
  bool is_kept = value && py_is_shared(value);
  py.Py_DecRef(key);
  py.Py_DecRef(value);
  py.PyErr_Clear();
  return is_kept ? value : NULL;
}

/* DTensor and the results of functional collectives use slots. Others keep it in their __dict__. */
static py_object *wrapped_by(py_object *wrapper) {
  py_object *inner = plain_attribute(wrapper, "_local_tensor"), *key;
  if (inner || (inner = plain_attribute(wrapper, "elem")))
    return inner;
  py_object *members = plain_attribute(wrapper, "__dict__");
  for (ssize_t i = 0; py_is(members, PY_DICT) && py.PyDict_Next(members, &i, &key, &inner);)
    if (outer_tensor_of(inner))
      return inner;
  return NULL;
}

const struct tensor *tensor_of_object(py_object *object) {
  enum { MOST_WRAPPERS = 4 };
  const struct tensor *tensor = outer_tensor_of(object);
  for (int depth = 0; tensor && tensor_form(tensor) == TENSOR_WRAPPER && depth < MOST_WRAPPERS;
       depth++)
    tensor = outer_tensor_of(object = wrapped_by(object));
  return tensor;
}

const struct tensor *tensor_gradient_of(py_object *weight) {
  const struct tensor *outer = outer_tensor_of(weight);
  if (outer && tensor_form(outer) == TENSOR_WRAPPER)
    return tensor_of_object(plain_attribute(weight, "grad"));
  return outer ? *torch.grad(outer) : NULL;
}

bool tensor_view(const struct tensor *tensor, struct agent_view *view) {
  bool first_sight;
  *view = (struct agent_view){0};
  if (!tensor || !tensor_read(tensor, tensor_form(tensor), view))
    return false;
  view_identify(view, &first_sight);
  return true;
}

void view_set_role(const struct agent_view *view, enum agent_role role, agent_name name) {
  struct known_storage known = torch_storage_find(view_storage(view));
  known.has_role = true;
  torch_storage_update(view_storage(view), known);
  agent_set_role(view, role, name);
}
