#include "hooks/torch/layout.h"

#include "agent/api/process.h"
#include "common/base/log.h"
#include "hooks/torch/returned_objects.h"

#include <pthread.h>
#include <string.h>

#define RECORD_WORDS 64
#define TENSOR_WORDS 24
#define STORAGE_WORDS 10

struct layout layout;

bool layout_is_dense_tensor(const void *pointer) {
  const void *methods;
  return peek(pointer, &methods, sizeof methods) && methods == layout.tensor_methods;
}

/* ---- Specimens: tensors with numbers that are easy to recognise ---- */

static const int64_t shape[] = {3, 5, 1, 1, 1, 1}, strides[] = {7, 1, 11, 1, 1, 1};
enum { BYTES = (2 * 7 + 5) * sizeof(float), VIEW_OFFSET = 2, DEEP_RANK = ARRAY_LENGTH(shape) };
static const double number = 2.5;

struct specimens {
  tensor_handle cpu, meta, deep_view, number, product;
};

/* What the callbacks below see of the specimens' ops. */
static AGENT_THREAD_LOCAL struct sightings {
  const struct tensor *operand;
  uint8_t wrapped_flags[sizeof((struct geometry *)0)->flags];
  int64_t sequence_without_autograd;
  size_t factory_inputs;
} * sightings;

/* ---- Records ---- */

static bool is_list_of_shape(const struct value *value) {
  struct list list;
  struct value items[2];
  if (!peek(value->list, &list, sizeof list) || list.items.end != list.items.begin + 2 ||
      !peek(list.items.begin, items, sizeof items) || items[0].integer != shape[0] ||
      items[1].integer != shape[1])
    return false;
  layout.list_tag = value->tag;
  layout.integer_tag = items[0].tag;
  return true;
}

/* empty_strided(size, stride, dtype, layout, device, pin_memory) */
static void study_factory(void *const *words) {
  struct value inputs[6];
  for (size_t i = 1; i + 1 < RECORD_WORDS && !sightings->factory_inputs; i++)
    if ((size_t)words[i + 1] == ARRAY_LENGTH(inputs) && peek(words[i], inputs, sizeof inputs) &&
        is_list_of_shape(&inputs[0])) {
      sightings->factory_inputs = i * sizeof *words;
      sightings->sequence_without_autograd = (int64_t)words[i - 1];
    }
}

static const struct geometry *geometry_of(const struct tensor *tensor) {
  return &FIELD(struct geometry, tensor, layout.tensor_geometry);
}

/* scalar_tensor(s, dtype, layout, device, pin_memory) */
static void study_scalar(void *const *words) {
  struct value first;
  if (sightings->factory_inputs &&
      peek(words[sightings->factory_inputs / sizeof *words], &first, sizeof first) &&
      first.real == number)
    layout.real_tag = first.tag;
}

/* mul(self, other), where `other` wraps a number */
static void study_product(void *const *words, const char *name) {
  struct value inputs[2];
  const char *schema_name;
  for (size_t i = 1; i < RECORD_WORDS && !layout.record_schema; i++)
    if (peek(words[i], &schema_name, sizeof schema_name) && schema_name == name)
      layout.record_schema = i * sizeof *words;
  size_t at = sightings->factory_inputs / sizeof *words;
  if (!at || (size_t)words[at + 1] != ARRAY_LENGTH(inputs) ||
      !peek(words[at], inputs, sizeof inputs) || inputs[0].tensor != sightings->operand ||
      inputs[1].tag != inputs[0].tag || !layout.real_tag ||
      sightings->sequence_without_autograd != -1 ||
      (uint64_t)words[at - 1] != torch.next_sequence_number())
    return;
  layout.record_inputs = sightings->factory_inputs;
  layout.tensor_tag = inputs[0].tag;
  memcpy(sightings->wrapped_flags, geometry_of(inputs[1].tensor)->flags,
         sizeof sightings->wrapped_flags);
}

static void *study_start(void **context, const struct record *record) {
  void *words[RECORD_WORDS];
  *context = NULL;
  if (!sightings || !peek(record, words, sizeof words))
    return context;
  const char *name = torch.record_name(record);
  if (strcmp(name, "aten::empty_strided") == 0)
    study_factory(words);
  else if (strcmp(name, "aten::scalar_tensor") == 0)
    study_scalar(words);
  else if (strcmp(name, "aten::mul") == 0)
    study_product(words, name);
  return context;
}
OBJECT_RETURNING_ENTRY(study_start_entry, study_start);

static void study_end(const struct record *record, void *context) {
  const char *words[RECORD_WORDS];
  struct value output;
  (void)context;
  if (!sightings || !layout.record_inputs || !peek(record, words, sizeof words))
    return;
  for (size_t i = layout.record_inputs / 8 + 2; i + 3 < RECORD_WORDS && !layout.record_outputs; i++)
    if (words[i + 1] == words[i] + sizeof output && peek(words[i], &output, sizeof output) &&
        output.tag == layout.tensor_tag && layout_is_dense_tensor(output.tensor) && !words[i + 3])
      layout.record_outputs = i * sizeof *words;
}

/* ---- Tensors ---- */

static bool learn_geometry(const struct specimens *specimens) {
  int64_t words[TENSOR_WORDS];
  if (!peek(*specimens->cpu, words, sizeof words))
    return false;
  for (size_t i = 0; i + 2 < TENSOR_WORDS && !layout.tensor_geometry; i++)
    if (words[i] == 2 && words[i + 1] == shape[0] && words[i + 2] == shape[1])
      layout.tensor_geometry = i * sizeof *words;
  const struct geometry *cpu = geometry_of(*specimens->cpu);
  const struct geometry *deep = geometry_of(*specimens->deep_view);
  int64_t numbers[2 * DEEP_RANK];
  return layout.tensor_geometry && cpu->inline_numbers[INLINE_RANK] == strides[0] &&
         cpu->element_count == shape[0] * shape[1] && cpu->dtype == torch.float32() &&
         geometry_of(*specimens->number)->dtype == torch.float64() && cpu->device == torch.cpu() &&
         geometry_of(*specimens->meta)->device == TORCH_META && deep->rank == DEEP_RANK &&
         deep->offset == VIEW_OFFSET && peek(deep->numbers, numbers, sizeof numbers) &&
         memcmp(numbers + DEEP_RANK, strides, sizeof strides) == 0;
}

static size_t find_word(const uintptr_t *words, size_t count, uintptr_t wanted) {
  for (size_t i = 1; i < count; i++)
    if (words[i] == wanted)
      return i * sizeof *words;
  return 0;
}

static bool learn_storage(tensor_handle cpu) {
  void *data;
  uintptr_t words[STORAGE_WORDS];
  if (torch.data_pointer(cpu, &data) != 0)
    return false;
  for (size_t offset = 8; offset < layout.tensor_geometry; offset += 8) {
    if (!peek(FIELD(void *, *cpu, offset), words, sizeof words))
      continue;
    layout.tensor_storage = offset;
    layout.storage_methods = (void **)words[0];
    layout.storage_data = find_word(words, STORAGE_WORDS, (uintptr_t)data);
    layout.storage_bytes = find_word(words, STORAGE_WORDS, BYTES);
    if (layout.storage_data && layout.storage_bytes)
      return true;
  }
  return false;
}

/* The key set follows the flags. Its lowest bit is the CPU, and a meta tensor has the same keys but
 * for its backend and autocast. */
static bool learn_keys(const struct specimens *specimens) {
  layout.tensor_keys = layout.tensor_geometry + sizeof(struct geometry);
  uint64_t cpu = FIELD(uint64_t, *specimens->cpu, layout.tensor_keys);
  uint64_t meta = FIELD(uint64_t, *specimens->meta, layout.tensor_keys);
  layout.cpu_keys = cpu;
  return cpu & 1 && !(meta & 1) && __builtin_popcountll(cpu & ~meta) == 2 &&
         __builtin_popcountll(meta & ~cpu) == 1;
}

/* The wrapped number has one flag that an ordinary tensor of its shape lacks. The flags end in
 * padding, so the first difference is the one. */
static bool learn_number_flag(tensor_handle ordinary) {
  const uint8_t *flags = geometry_of(*ordinary)->flags;
  for (size_t i = 1; i < sizeof sightings->wrapped_flags && !layout.number_flag; i++) {
    layout.number_flag_byte = i;
    layout.number_flag = sightings->wrapped_flags[i] & ~flags[i];
  }
  return __builtin_popcount(layout.number_flag) == 1;
}

static bool make_specimens(struct specimens *specimens) {
  int32_t float32 = torch.float32(), cpu = torch.cpu();
  if (torch.empty_strided(2, shape, strides, float32, TORCH_META, 0, &specimens->meta) ||
      torch.empty_strided(2, shape, strides, float32, cpu, 0, &specimens->cpu) ||
      torch.scalar_tensor(number, &specimens->number))
    return false;
  layout.tensor_methods = FIELD(void *, *specimens->cpu, 0);
  return !torch.reinterpret(specimens->cpu, DEEP_RANK, shape, strides, VIEW_OFFSET,
                            &specimens->deep_view);
}

static bool run_product(struct specimens *specimens) {
  sightings->operand = *specimens->number;
  return torch.multiply(specimens->number, number, &specimens->product) == 0;
}

static const char *study(struct specimens *specimens) {
  if (!make_specimens(specimens))
    return "test tensors could not be made";
  if (!learn_geometry(specimens) || !learn_keys(specimens))
    return "unknown layout of TensorImpl";
  if (!learn_storage(specimens->cpu))
    return "unknown layout of StorageImpl";
  if (!run_product(specimens) || !layout.record_schema || !layout.record_outputs)
    return "unknown layout of RecordFunction";
  return learn_number_flag(specimens->number) ? NULL : "unknown layout of wrapped numbers";
}

static void *learn(void *unused) {
  (void)unused;
  struct sightings seen = {0};
  struct specimens specimens = {0};
  sightings = &seen;
  uint64_t callback = library_observe((const void *)study_start_entry, study_end);
  const char *problem = study(&specimens);
  torch.remove_callback(callback);
  sightings = NULL;
  tensor_handle made[] = {specimens.cpu, specimens.meta, specimens.deep_view, specimens.number,
                          specimens.product};
  for (size_t i = 0; i < ARRAY_LENGTH(made); i++)
    if (made[i])
      torch.delete_handle(made[i]);
  VLOG("torch", 1, "record: schema at %zu, inputs %zu, outputs %zu; tensor: sizes %zu, keys %zu",
       layout.record_schema, layout.record_inputs, layout.record_outputs, layout.tensor_geometry,
       layout.tensor_keys);
  return (void *)problem;
}

/* A job that was running already may be under no_grad or some other mode, and a new thread is not.
 */
const char *layout_learn(void) {
  pthread_t thread;
  void *problem = "no thread could be started";
  if (agent_is_preloaded())
    return learn(NULL);
  if (!pthread_create(&thread, NULL, learn, NULL))
    pthread_join(thread, &problem);
  return problem;
}
