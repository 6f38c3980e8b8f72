#include "hooks/torch/storages.h"

#include "common/linking/binding.h"
#include "common/linking/patch.h"
#include "hooks/torch/layout.h"
#include "hooks/torch/modules.h"

#include <stdatomic.h>
#include <string.h>

#define SET_BITS 15
#define WAYS 8
#define DELETING_DESTRUCTOR 1 /* its place in a table of virtual methods */

_Static_assert(sizeof(struct known_storage) == sizeof(uint64_t), "an entry is one word");

/* When a set is full, a storage with no role gives way, and later counts as new. */
static struct set {
  _Alignas(64) _Atomic(const void *) storages[WAYS];
  _Atomic uint64_t known[WAYS];
} sets[1 << SET_BITS];

/* How many ways of each set are in use. Most storages that die were never seen, and this small
 * table spares them a cache miss. */
static _Atomic uint8_t way_counts[1 << SET_BITS];

static void (*delete_storage)(void *storage);
static bool knows_devices, sees_resizing;

/* A c10::Device, which follows the data pointer, its deleter and that one's argument. */
struct device {
  int8_t type, index;
};

static struct device device_of(const void *storage) {
  return FIELD(struct device, storage, layout.storage_data + 3 * sizeof(void *));
}

typedef void memory_event(const struct agent_storage *, enum device_type, uint32_t index);

/* Returns false for a storage that holds no memory here, such as a meta tensor's. */
static bool report(memory_event *event, const void *storage, struct known_storage known) {
  enum { CPU, CUDA };
  struct device device = device_of(storage);
  uint64_t bytes = FIELD(uint64_t, storage, layout.storage_bytes);
  if (!knows_devices || (device.type != CPU && device.type != CUDA) || !bytes)
    return false;
  event(&(struct agent_storage){(uintptr_t)storage, known.generation, bytes},
        device.type == CPU ? DEVICE_CPU : DEVICE_CUDA, device.index > 0 ? device.index : 0);
  return true;
}

/* Neighbouring storages share pages of the table, which keeps it small and in cache. */
static struct set *set_of(const void *storage) {
  uintptr_t address = (uintptr_t)storage;
  return &sets[((address >> 7) + (address >> (7 + SET_BITS)) * 0x9E37U) % ARRAY_LENGTH(sets)];
}

void torch_storage_prefetch(const void *storage) {
  __builtin_prefetch(set_of(storage)->storages);
  __builtin_prefetch(set_of(storage)->known);
  agent_prefetch((uintptr_t)storage);
}

static int way_of(struct set *set, const void *storage) {
  for (int way = 0; way < WAYS; way++)
    if (atomic_load_explicit(&set->storages[way], memory_order_acquire) == storage)
      return way;
  return -1;
}

static struct known_storage read_way(struct set *set, int way) {
  struct known_storage known;
  uint64_t word = atomic_load_explicit(&set->known[way], memory_order_relaxed);
  memcpy(&known, &word, sizeof known);
  return known;
}

static void write_way(struct set *set, int way, struct known_storage known) {
  uint64_t word;
  memcpy(&word, &known, sizeof word);
  atomic_store_explicit(&set->known[way], word, memory_order_relaxed);
}

static int claim_way(struct set *set, const void *storage) {
  for (int way; (way = way_of(set, NULL)) >= 0;) {
    const void *none = NULL;
    if (atomic_compare_exchange_strong(&set->storages[way], &none, storage)) {
      way_counts[set - sets]++;
      return way;
    }
  }
  int oldest = -1;
  for (int way = 0; way < WAYS; way++)
    if (!read_way(set, way).has_role &&
        (oldest < 0 || read_way(set, way).generation < read_way(set, oldest).generation))
      oldest = way;
  if (oldest >= 0)
    set->storages[oldest] = storage;
  return oldest;
}

/* Threads take numbers in blocks, so that they do not contend for the counter. */
static uint32_t next_generation(void) {
  enum { BLOCK = 1024 };
  static _Atomic uint32_t taken;
  static AGENT_THREAD_LOCAL uint32_t next;
  if (next % BLOCK == 0)
    next = atomic_fetch_add(&taken, BLOCK) + 1;
  return next++;
}

struct known_storage torch_storage_find(const void *storage) {
  struct set *set = set_of(storage);
  int way = way_of(set, storage);
  return way >= 0 ? read_way(set, way) : (struct known_storage){0};
}

struct known_storage torch_storage_see(const void *storage, bool *first_sight) {
  struct set *set = set_of(storage);
  int way = way_of(set, storage);
  if (way >= 0)
    return read_way(set, way);
  /* The death of a subclass's instance would go unseen, so it gets a fingerprint and no entry. */
  if (FIELD(void **, storage, 0) != layout.storage_methods || (way = claim_way(set, storage)) < 0)
    return (struct known_storage){.generation =
                                      FIELD(uintptr_t, storage, layout.storage_data) >> 6};
  struct known_storage known = {.generation = next_generation()};
  write_way(set, way, known);
  *first_sight = true;
  report(agent_allocate, storage, known);
  return known;
}

void torch_storage_update(const void *storage, struct known_storage known) {
  struct set *set = set_of(storage);
  int way = way_of(set, storage);
  if (way >= 0)
    write_way(set, way, known);
}

/* The data pointer is followed by a deleter and its argument, which an allocator sets to the data
 * itself. */
bool torch_storage_owns_memory(const void *storage) {
  void *const *words = &FIELD(void *, storage, layout.storage_data);
  return words[1] == words[0] || words[2] == words[0];
}

bool torch_storage_holds(const struct agent_view *view) {
  const void *storage = (const void *)(uintptr_t)(view->storage.id);
  return sees_resizing && torch_storage_find(storage).generation == view->storage.generation &&
         view->storage.generation &&
         FIELD(uintptr_t, storage, layout.storage_data) + view->offset == (uintptr_t)view->data &&
         FIELD(uint64_t, storage, layout.storage_bytes) == view->storage.bytes &&
         torch_storage_owns_memory(storage);
}

/* UntypedStorage.resize_() releases memory with no op, as FSDP does. */
static struct resizer {
  const char *symbol;
  void (*real)(void *, void *, void *);
} resizers[] = {{"_ZN2at6native19resize_bytes_nocudaERKN3c107StorageERKNS1_6SymIntE", NULL},
                {"_ZN2at6native17resize_bytes_cudaEPN3c1011StorageImplEm", NULL},
                {"_ZN2at6native27resize_bytes_cuda_with_addrEPN3c1011StorageImplEmPv", NULL},
                {"_ZN2at6native19resize_bytes_nocudaERKN3c107StorageENS1_6SymIntE", NULL}};

#define RESIZER(number)                                                                            \
  static void resize_##number(void *storage, void *bytes, void *address) {                         \
    agent_flush_scans();                                                                           \
    resizers[number].real(storage, bytes, address);                                                \
  }
RESIZER(0)
RESIZER(1)
RESIZER(2)
RESIZER(3)

/* A build has the first or its older form, the last. One with CUDA needs the second too. */
void torch_storages_watch_resizing(void *libtorch_python) {
  void *const wrappers[] = {resize_0, resize_1, resize_2, resize_3};
  bool is_patched[ARRAY_LENGTH(resizers)];
  for (size_t i = 0; i < ARRAY_LENGTH(resizers); i++)
    is_patched[i] =
        !bind_symbols(libtorch_python,
                      &(struct symbol_binding){resizers[i].symbol, &resizers[i].real}, 1) &&
        patch_import(libtorch_python, resizers[i].symbol, wrappers[i]);
  sees_resizing = (is_patched[0] || is_patched[3]) && (is_patched[1] || !torch.current_cuda_stream);
}

static void forget_then_delete(void *storage) {
  struct set *set = set_of(storage);
  for (int way; way_counts[set - sets] && (way = way_of(set, storage)) >= 0;) {
    if (!report(agent_free, storage, read_way(set, way)))
      agent_forget(&(struct agent_storage){.id = (uintptr_t)storage});
    if (read_way(set, way).has_role)
      modules_note_dead_buffer(storage);
    write_way(set, way, (struct known_storage){0});
    atomic_store_explicit(&set->storages[way], NULL, memory_order_release);
    way_counts[set - sets]--;
  }
  delete_storage(storage);
}

static bool sees_a_death(void) {
  tensor_handle specimen;
  bool first_sight = false;
  if (torch.empty_strided(0, NULL, NULL, torch.float32(), torch.cpu(), 0, &specimen) != 0)
    return false;
  const void *storage = FIELD(void *, *specimen, layout.tensor_storage);
  torch_storage_see(storage, &first_sight);
  struct device device = device_of(storage);
  torch.delete_handle(specimen);
  knows_devices = device.type == 0 && device.index == -1;
  return first_sight && way_of(set_of(storage), storage) < 0;
}

bool torch_storages_start(void) {
  void **slot = &layout.storage_methods[DELETING_DESTRUCTOR];
  delete_storage = (void (*)(void *)) * slot;
  return patch_pointer(slot, (void *)forget_then_delete) && sees_a_death();
}
