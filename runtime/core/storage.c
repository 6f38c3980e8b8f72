#include "runtime/core/storage.h"

#include "runtime/core/backend.h"
#include "runtime/core/labels.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* Under AddressSanitizer, cached blocks and rounding are out of bounds like freed memory. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(data, bytes) ((void)0)
#endif

#define SMALLEST_BLOCK 64
#define CLASSES_PER_DOUBLING 4
#define CLASS_COUNT (64 * CLASSES_PER_DOUBLING)
#define BLOCKS_SEARCHED 16
#define STATISTIC_COUNT (TFC_MEMORY_CACHE_HITS + 1)

typedef struct heap {
  storage *cached[CLASS_COUNT];
  uint64_t statistics[STATISTIC_COUNT];
  uint64_t limit;
} heap;

typedef struct size_class {
  int index;
  uint64_t bytes;
} size_class;

static pthread_mutex_t heaps_lock = PTHREAD_MUTEX_INITIALIZER;
static heap heaps[DEVICE_TYPE_COUNT][MAX_DEVICES_PER_TYPE];
static uint64_t last_generation;

static void lock_heaps(void) {
  pthread_mutex_lock(&heaps_lock);
}

static void unlock_heaps(void) {
  pthread_mutex_unlock(&heaps_lock);
}

__attribute__((constructor)) static void guard_heaps_across_fork(void) {
  pthread_atfork(lock_heaps, unlock_heaps, unlock_heaps);
}

static heap *heap_of(tfc_device device) {
  return &heaps[device.type][device.index];
}

/* Rounds up to 5, 6, 7 or 8 times a power of two. */
static size_class class_of(uint64_t bytes) {
  uint64_t last = (bytes < SMALLEST_BLOCK ? SMALLEST_BLOCK : bytes) - 1;
  int shift = 61 - __builtin_clzll(last);
  uint64_t leading_bits = last >> shift;
  return (size_class){shift * CLASSES_PER_DOUBLING + (int)(leading_bits % CLASSES_PER_DOUBLING),
                      (leading_bits + 1) << shift};
}

static void empty_cache(heap *from) {
  for (int index = 0; index < CLASS_COUNT; index++)
    while (from->cached[index]) {
      storage *block = from->cached[index];
      from->cached[index] = block->next_cached;
      backend_of(block->device)->release(block->device.index, block->data);
      free(block);
    }
  from->statistics[TFC_MEMORY_CACHED_BYTES] = 0;
}

static bool fits(const heap *in, uint64_t bytes) {
  uint64_t held = in->statistics[TFC_MEMORY_LIVE_BYTES] + in->statistics[TFC_MEMORY_CACHED_BYTES];
  return !in->limit || held + bytes <= in->limit;
}

static tfc_status fresh_block(tfc_device device, uint64_t bytes, storage **result) {
  storage *block = fits(heap_of(device), bytes) ? calloc(1, sizeof *block) : NULL;
  if (!block)
    return TFC_ERROR_OUT_OF_MEMORY;
  tfc_status status = backend_of(device)->allocate(device.index, bytes, &block->data);
  if (status != TFC_OK) {
    free(block);
    return status;
  }
  block->device = device;
  *result = block;
  return TFC_OK;
}

/* Any cached block is safe, but one that another stream used last makes this stream wait for it. */
static storage **best_cached(tfc_device device, storage **list) {
  const stream_methods *streams = backend_of(device)->streams;
  storage **link = list;
  for (int tried = 0; streams && *link && tried < BLOCKS_SEARCHED; tried++) {
    if (streams->is_at_hand(*link))
      return link;
    link = &(*link)->next_cached;
  }
  return list;
}

static tfc_status take_block(tfc_device device, size_class size, storage **block) {
  heap *from = heap_of(device);
  uint64_t *statistics = from->statistics;
  storage **link = best_cached(device, &from->cached[size.index]);
  if ((*block = *link)) {
    *link = (*block)->next_cached;
    statistics[TFC_MEMORY_CACHED_BYTES] -= size.bytes;
    statistics[TFC_MEMORY_CACHE_HITS]++;
  } else if (fresh_block(device, size.bytes, block) != TFC_OK) {
    empty_cache(from);
    tfc_status status = fresh_block(device, size.bytes, block);
    if (status != TFC_OK)
      return status;
  }
  statistics[TFC_MEMORY_ALLOCATIONS]++;
  statistics[TFC_MEMORY_LIVE_BLOCKS]++;
  statistics[TFC_MEMORY_LIVE_BYTES] += size.bytes;
  if (statistics[TFC_MEMORY_PEAK_BYTES] < statistics[TFC_MEMORY_LIVE_BYTES])
    statistics[TFC_MEMORY_PEAK_BYTES] = statistics[TFC_MEMORY_LIVE_BYTES];
  (*block)->generation = ++last_generation;
  return TFC_OK;
}

static void explain_shortage(tfc_device device, uint64_t bytes) {
  const heap *full = heap_of(device);
  char limit[48] = "no limit set";
  if (full->limit)
    snprintf(limit, sizeof limit, "limit %" PRIu64 " bytes", full->limit);
  backend_fail(TFC_ERROR_OUT_OF_MEMORY,
               "out of memory on %s:%d: asked for %" PRIu64 " bytes, with %" PRIu64
               " bytes live in %" PRIu64 " blocks (peak %" PRIu64 " bytes, cache emptied, %s); "
               "use a smaller batch, or release tensors sooner with a pool",
               device_type_name(device), device.index, bytes,
               full->statistics[TFC_MEMORY_LIVE_BYTES], full->statistics[TFC_MEMORY_LIVE_BLOCKS],
               full->statistics[TFC_MEMORY_PEAK_BYTES], limit);
}

static void announce(tfc_event_kind kind, const storage *block) {
  tfc_operand operand = storage_describe(block);
  notify((tfc_event){.kind = kind, .operand = &operand});
}

tfc_status storage_borrow(tfc_device device, uint64_t bytes, storage **block) {
  size_class size = class_of(bytes);
  lock_heaps();
  tfc_status status = take_block(device, size, block);
  if (status == TFC_ERROR_OUT_OF_MEMORY)
    explain_shortage(device, bytes);
  unlock_heaps();
  if (status != TFC_OK)
    return status;

  (*block)->bytes = bytes;
  if (device.type == TFC_DEVICE_CPU) {
    ASAN_POISON_MEMORY_REGION((*block)->data, size.bytes);
    ASAN_UNPOISON_MEMORY_REGION((*block)->data, bytes);
  }
  return TFC_OK;
}

storage *storage_new(context *cx, tfc_device device, uint64_t bytes) {
  storage *block;
  tfc_status status = storage_borrow(device, bytes, &block);
  if (status == TFC_ERROR_OUT_OF_MEMORY)
    notify((tfc_event){TFC_DISPATCH_VERSION, TFC_EVENT_OUT_OF_MEMORY, cx->caller, cx->function,
                       .operand = &(tfc_operand){.storage_bytes = bytes, .device = device}});
  if (status != TFC_OK) {
    backend_check(cx, status);
    return NULL;
  }
  block->version = 0;
  atomic_init(&block->references, 1);
  announce(TFC_EVENT_ALLOCATE, block);
  return block;
}

storage *storage_ref(storage *block) {
  atomic_fetch_add(&block->references, 1);
  return block;
}

void storage_unref(storage *block) {
  if (atomic_fetch_sub(&block->references, 1) > 1)
    return;
  announce(TFC_EVENT_FREE, block);
  storage_give_back(block);
}

void storage_give_back(storage *block) {
  size_class size = class_of(block->bytes);
  if (block->device.type == TFC_DEVICE_CPU)
    ASAN_POISON_MEMORY_REGION(block->data, size.bytes);

  heap *to = heap_of(block->device);
  lock_heaps();
  block->next_cached = to->cached[size.index];
  to->cached[size.index] = block;
  to->statistics[TFC_MEMORY_CACHED_BYTES] += size.bytes;
  to->statistics[TFC_MEMORY_LIVE_BYTES] -= size.bytes;
  to->statistics[TFC_MEMORY_LIVE_BLOCKS]--;
  if (!fits(to, 0))
    empty_cache(to);
  unlock_heaps();
}

tfc_operand storage_describe(const storage *block) {
  return (tfc_operand){.storage = block,
                       .generation = block->generation,
                       .storage_bytes = block->bytes,
                       .device = block->device};
}

uint64_t tfc_memory_stat(tfc_memory_statistic statistic) {
  if ((unsigned)statistic >= STATISTIC_COUNT)
    return 0;
  lock_heaps();
  uint64_t value = heap_of(current_device())->statistics[statistic];
  unlock_heaps();
  return value;
}

void tfc_memory_set_limit(uint64_t bytes) {
  heap *capped = heap_of(current_device());
  lock_heaps();
  capped->limit = bytes;
  if (!fits(capped, 0))
    empty_cache(capped);
  unlock_heaps();
}

void tfc_memory_trim(void) {
  lock_heaps();
  empty_cache(heap_of(current_device()));
  unlock_heaps();
}
