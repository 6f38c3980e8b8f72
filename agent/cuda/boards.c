#include "agent/cuda/boards.h"

#include "agent/events.h"
#include "common/settings/options.h"

#include <pthread.h>
#include <sys/mman.h>

#define MAX_BOARDS 64
#define PAGE_BYTES 65536 /* the largest in use */
#define SMALL_SHELVES_PER_LARGE 32

extern const char scan_ptx[];

static struct board boards[MAX_BOARDS];
static atomic_size_t board_count;
static pthread_mutex_t making = PTHREAD_MUTEX_INITIALIZER;

static uint64_t whole_pages(uint64_t bytes) {
  return (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static void place_in_mapping(struct scan_places *places, char *mapping) {
  places->shelves_returned = (uint32_t *)mapping;
  places->cards = (struct scan_card *)(mapping + PAGE_BYTES);
  places->shelves = (char *)(places->cards + SCAN_CARDS);
}

/* The memory is the agent's and not the driver's, so it is still there if the context goes. */
static bool map_host_memory(struct board *board) {
  uint64_t cap = options_get()->save_size;
  board->on_host.large_shelf_bytes = whole_pages(cap);
  board->on_host.small_shelf_bytes = whole_pages(cap / SMALL_SHELVES_PER_LARGE);
  uint64_t bytes = whole_pages(PAGE_BYTES + SCAN_CARDS * sizeof(struct scan_card) +
                               SCAN_SHELF_OFFSET(board->on_host, SCAN_SHELVES));
  char *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    agent_unwatched("tensors on a GPU (out of host memory)", "lower TFC_SAVE_SIZE");
    return false;
  }
  /* A fork must not turn the pages that the device writes into copies. */
  madvise(mapping, bytes, MADV_DONTFORK);
  CUdeviceptr seen_from_device;
  if (!DRIVER_CALL(cuMemHostRegister_v2, mapping, bytes, CU_MEMHOSTREGISTER_DEVICEMAP)) {
    munmap(mapping, bytes);
    return false;
  }
  if (!DRIVER_CALL(cuMemHostGetDevicePointer_v2, &seen_from_device, mapping, 0))
    return false;
  board->on_device = board->on_host;
  place_in_mapping(&board->on_host, mapping);
  place_in_mapping(&board->on_device, (char *)seen_from_device);
  return true;
}

/* It is zeroed on a stream of its own, so as not to wait for the host's work. */
static bool allocate_scratch(struct board *board) {
  size_t bytes = SCAN_CARDS * sizeof(struct scan_scratch) + SCAN_SHELVES * sizeof(uint32_t);
  CUdeviceptr memory;
  CUstream stream;
  if (!DRIVER_CALL(cuMemAlloc_v2, &memory, bytes) ||
      !DRIVER_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING))
    return false;
  bool is_zeroed = DRIVER_CALL(cuMemsetD8Async, memory, 0, bytes, stream) &&
                   DRIVER_CALL(cuStreamSynchronize, stream);
  driver.cuStreamDestroy_v2(stream);
  board->on_device.scratch = (struct scan_scratch *)memory;
  board->on_device.shelves_taken = (uint32_t *)(board->on_device.scratch + SCAN_CARDS);
  return is_zeroed;
}

static bool load_kernels(struct board *board) {
  CUmodule module;
  CUdevice device;
  int processors = 0;
  bool is_loaded =
      DRIVER_CALL(cuModuleLoadData, &module, scan_ptx) &&
      DRIVER_CALL(cuModuleGetFunction, &board->scan_few, module, "tfc_agent_scan_few") &&
      DRIVER_CALL(cuModuleGetFunction, &board->scan_many, module, "tfc_agent_scan_many") &&
      DRIVER_CALL(cuCtxGetDevice, &device) &&
      DRIVER_CALL(cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                  device);
  board->processors = processors;
  return is_loaded;
}

static void set_up(struct board *board) {
  /* Allocating would otherwise spoil a capture that another thread has under way. */
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver.cuThreadExchangeStreamCaptureMode(&mode);
  board->is_broken = !load_kernels(board) || !map_host_memory(board) || !allocate_scratch(board);
  driver.cuThreadExchangeStreamCaptureMode(&mode);
}

static struct board *find(unsigned long long id) {
  for (size_t i = board_count; i-- > 0;)
    if (boards[i].context_id == id)
      return &boards[i];
  return NULL;
}

struct board *board_of_context(CUcontext context) {
  /* A context that is reset keeps its address, but gets a new id. */
  unsigned long long id = (uintptr_t)context;
  if (driver.cuCtxGetId && !DRIVER_CALL(cuCtxGetId, context, &id))
    return NULL;
  struct board *board = find(id);
  if (!board && board_count < MAX_BOARDS) {
    pthread_mutex_lock(&making);
    if (!(board = find(id)) && board_count < MAX_BOARDS) {
      board = &boards[board_count];
      board->context = context;
      board->context_id = id;
      set_up(board);
      board_count++;
    }
    pthread_mutex_unlock(&making);
  }
  if (!board)
    agent_unwatched("CUDA contexts beyond the first 64", "reuse a context");
  return board && !board->is_broken ? board : NULL;
}

void boards_give_up(CUcontext context) {
  for (size_t i = 0; i < board_count; i++)
    if (boards[i].context == context)
      boards[i].is_broken = true;
}
