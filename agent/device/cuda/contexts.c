#include "agent/device/cuda/contexts.h"

#include "agent/api/events.h"
#include "agent/base/locks.h"
#include "common/settings/options.h"

#include <pthread.h>
#include <sys/mman.h>

#define MAX_CONTEXTS 64
#define PAGE_BYTES 65536 /* the largest in use */
#define SMALL_BUFFERS_PER_LARGE 32

extern const char scan_ptx[];

static struct scan_context contexts[MAX_CONTEXTS];
static atomic_size_t context_count;
static struct device {
  struct scan_context *_Atomic last;
  atomic_bool has_changed_context; /* so the driver is asked each time */
} devices[MAX_CONTEXTS];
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
  size_t bytes =
      SCAN_SLOTS * sizeof(struct scan_scratch) + (SCAN_BUFFERS + SCAN_SWITCHES) * sizeof(uint32_t);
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
  scanner->switches = scanner->on_device.buffers_taken + SCAN_BUFFERS;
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

static struct scan_context *scanner_of(CUcontext context, uint32_t device_index) {
  /* A context that is reset keeps its address, but gets a new id. */
  unsigned long long id = (uintptr_t)context;
  CUresult result = driver.cuCtxGetId ? driver.cuCtxGetId(context, &id) : CUDA_SUCCESS;
  if (result != CUDA_SUCCESS) {
    struct scan_context *last = devices[device_index % MAX_CONTEXTS].last;
    bool is_last = last && last->context == context;
    if (is_last)
      scan_context_check(last, result, "cuCtxGetId");
    else
      driver_check(result, "cuCtxGetId");
    return is_last ? last : NULL;
  }
  struct scan_context *scanner = find(id);
  if (!scanner && context_count < MAX_CONTEXTS) {
    pthread_mutex_lock(&making);
    if (!(scanner = find(id)) && context_count < MAX_CONTEXTS) {
      scanner = &contexts[context_count];
      scanner->context = context;
      scanner->context_id = id;
      scanner->device_index = device_index;
      set_up(scanner);
      context_count++;
    }
    pthread_mutex_unlock(&making);
  }
  if (!scanner)
    agent_blind("CUDA contexts beyond the first 64", "reuse a context");
  return scanner;
}

/* A framework's threads need not have the tensor's device current between ops. */
static bool enter_context(uint32_t index, CUcontext *context, bool *has_pushed) {
  CUdevice wanted, current;
  if (!DRIVER_CALL(cuDeviceGet, &wanted, (int)index))
    return false;
  if (driver.cuCtxGetCurrent(context) == CUDA_SUCCESS && *context &&
      driver.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == wanted)
    return true;
  unsigned flags;
  int is_active;
  if (!DRIVER_CALL(cuDevicePrimaryCtxGetState, wanted, &flags, &is_active) ||
      !driver_check(is_active ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT, "finding its context") ||
      !DRIVER_CALL(cuDevicePrimaryCtxRetain, context, wanted))
    return false;
  driver.cuDevicePrimaryCtxRelease_v2(wanted); /* the host's own reference keeps it */
  return *has_pushed = DRIVER_CALL(cuCtxPushCurrent_v2, *context);
}

static struct scan_context *enter_device(uint32_t index, bool *has_pushed) {
  CUcontext context;
  if (!driver_bind() || !enter_context(index, &context, has_pushed))
    return NULL;
  struct scan_context *scanner = scanner_of(context, index);
  struct device *device = &devices[index % MAX_CONTEXTS];
  struct scan_context *last = atomic_exchange(&device->last, scanner);
  if (last && last != scanner)
    device->has_changed_context = true;
  return scanner;
}

static void leave_device(bool has_pushed) {
  if (has_pushed)
    driver.cuCtxPopCurrent_v2(&(CUcontext){0});
}

struct scan_context *scan_context_for(uint32_t device_index) {
  struct device *device = &devices[device_index % MAX_CONTEXTS];
  struct scan_context *scanner = device->last;
  if (scanner && !scanner->is_broken && scanner->device_index == device_index &&
      !device->has_changed_context)
    return scanner;
  bool has_pushed = false;
  guest_enter();
  scanner = enter_device(device_index, &has_pushed);
  leave_device(has_pushed);
  guest_leave();
  return scanner;
}

static bool is_current(const struct scan_context *scanner) {
  unsigned long long id;
  return driver.cuCtxGetId && driver.cuCtxGetId(NULL, &id) == CUDA_SUCCESS &&
         id == scanner->context_id;
}

bool scan_context_run(struct scan_context *scanner, void (*work)(struct scan_context *, void *),
                      void *argument) {
  bool has_pushed = false;
  guest_enter();
  bool is_entered =
      is_current(scanner) || enter_device(scanner->device_index, &has_pushed) == scanner;
  if (is_entered)
    work(scanner, argument);
  leave_device(has_pushed);
  guest_leave();
  return is_entered;
}

bool scan_context_check(struct scan_context *scanner, CUresult result, const char *call) {
  if (driver_check(result, call))
    return true;
  scanner->has_failed = driver_says_kernel_failed(result);
  scanner->is_broken = true;
  return false;
}
