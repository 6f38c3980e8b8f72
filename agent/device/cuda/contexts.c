#include "agent/device/cuda/contexts.h"

#include "agent/api/events.h"
#include "common/settings/options.h"

#include <pthread.h>
#include <sys/mman.h>

#define MAX_CONTEXTS 64
#define PAGE_BYTES 65536 /* the largest in use */
#define SMALL_BUFFERS_PER_LARGE 32

extern const char scan_ptx[];

static struct scan_context contexts[MAX_CONTEXTS];
static atomic_size_t context_count;
static pthread_mutex_t making = PTHREAD_MUTEX_INITIALIZER;

static uint64_t whole_pages(uint64_t bytes) {
  return (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static void place_in_mapping(struct scan_memory *memory, char *mapping) {
  memory->buffers_returned = (uint32_t *)mapping;
  memory->slots = (struct result_slot *)(mapping + PAGE_BYTES);
  memory->buffers = (char *)(memory->slots + SCAN_SLOTS);
}

/* The memory is the agent's and not the driver's, so it is still there if the context goes. */
static bool map_host_memory(struct scan_context *scanner) {
  uint64_t cap = options_get()->save_size;
  scanner->on_host.large_buffer_bytes = whole_pages(cap);
  scanner->on_host.small_buffer_bytes = whole_pages(cap / SMALL_BUFFERS_PER_LARGE);
  uint64_t bytes = whole_pages(PAGE_BYTES + SCAN_SLOTS * sizeof(struct result_slot) +
                               SCAN_BUFFER_OFFSET(scanner->on_host, SCAN_BUFFERS));
  char *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    agent_blind("tensors on a GPU (out of host memory)", "lower TFC_SAVE_SIZE");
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
  scanner->on_device = scanner->on_host;
  place_in_mapping(&scanner->on_host, mapping);
  place_in_mapping(&scanner->on_device, (char *)seen_from_device);
  return true;
}

/* It is zeroed on a stream of its own, so as not to wait for the host's work. */
static bool allocate_scratch(struct scan_context *scanner) {
  size_t bytes = SCAN_SLOTS * sizeof(struct scan_scratch) + SCAN_BUFFERS * sizeof(uint32_t);
  CUdeviceptr memory;
  CUstream stream;
  if (!DRIVER_CALL(cuMemAlloc_v2, &memory, bytes) ||
      !DRIVER_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING))
    return false;
  bool is_zeroed = DRIVER_CALL(cuMemsetD8Async, memory, 0, bytes, stream) &&
                   DRIVER_CALL(cuStreamSynchronize, stream);
  driver.cuStreamDestroy_v2(stream);
  scanner->on_device.scratch = (struct scan_scratch *)memory;
  scanner->on_device.buffers_taken = (uint32_t *)(scanner->on_device.scratch + SCAN_SLOTS);
  return is_zeroed;
}

static bool load_kernels(struct scan_context *scanner) {
  CUmodule module;
  CUdevice device;
  int processors = 0;
  bool is_loaded =
      DRIVER_CALL(cuModuleLoadData, &module, scan_ptx) &&
      DRIVER_CALL(cuModuleGetFunction, &scanner->scan_few, module, "tfc_agent_scan_few") &&
      DRIVER_CALL(cuModuleGetFunction, &scanner->scan_many, module, "tfc_agent_scan_many") &&
      DRIVER_CALL(cuCtxGetDevice, &device) &&
      DRIVER_CALL(cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                  device);
  scanner->processors = processors;
  return is_loaded;
}

static void set_up(struct scan_context *scanner) {
  /* Allocating would otherwise spoil a capture that another thread has under way. */
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver.cuThreadExchangeStreamCaptureMode(&mode);
  scanner->is_broken =
      !load_kernels(scanner) || !map_host_memory(scanner) || !allocate_scratch(scanner);
  driver.cuThreadExchangeStreamCaptureMode(&mode);
}

static struct scan_context *find(unsigned long long id) {
  for (size_t i = context_count; i-- > 0;)
    if (contexts[i].context_id == id)
      return &contexts[i];
  return NULL;
}

struct scan_context *scan_context_of(CUcontext context) {
  /* A context that is reset keeps its address, but gets a new id. */
  unsigned long long id = (uintptr_t)context;
  if (driver.cuCtxGetId && !DRIVER_CALL(cuCtxGetId, context, &id))
    return NULL;
  struct scan_context *scanner = find(id);
  if (!scanner && context_count < MAX_CONTEXTS) {
    pthread_mutex_lock(&making);
    if (!(scanner = find(id)) && context_count < MAX_CONTEXTS) {
      scanner = &contexts[context_count];
      scanner->context = context;
      scanner->context_id = id;
      set_up(scanner);
      context_count++;
    }
    pthread_mutex_unlock(&making);
  }
  if (!scanner)
    agent_blind("CUDA contexts beyond the first 64", "reuse a context");
  return scanner && !scanner->is_broken ? scanner : NULL;
}

void scan_contexts_give_up(CUcontext context) {
  for (size_t i = 0; i < context_count; i++)
    if (contexts[i].context == context)
      contexts[i].is_broken = true;
}
