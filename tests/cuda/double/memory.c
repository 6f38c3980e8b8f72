/* Device memory is one range, which is never reused and can be reached only while work runs. */
#include "tests/cuda/double/double.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CAPACITY ((size_t)8 << 30)
#define ALIGNMENT 256

static char *range;
static size_t used;

void memory_set_open(bool is_open) {
  if (used)
    mprotect(range, used, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

static CUresult allocate(CUdeviceptr *address, size_t bytes) {
  if (!context_current())
    return CUDA_ERROR_INVALID_CONTEXT;
  if (capture_forbid())
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (!range)
    range = mmap(NULL, CAPACITY, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED || bytes >= CAPACITY - used - 2 * ALIGNMENT)
    return CUDA_ERROR_OUT_OF_MEMORY;
  /* New memory, and a margin after it, read as NaN in every type. */
  size_t start = used;
  used += (bytes / ALIGNMENT + 2) * ALIGNMENT;
  memory_set_open(true);
  memset(range + start, 0xff, used - start);
  memory_set_open(false);
  *address = (CUdeviceptr)(range + start);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  return LOCKED(allocate(address, bytes));
}

CUresult cuMemFree(CUdeviceptr address) {
  return address ? LOCKED(stream_wait(NULL)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
  (void)flags;
  *address = malloc(bytes);
  return LOCKED(capture_forbid());
}

CUresult cuMemHostRegister(void *address, size_t bytes, unsigned flags) {
  (void)flags;
  return address && bytes ? LOCKED(capture_forbid()) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *seen, void *address, unsigned flags) {
  (void)flags;
  *seen = (CUdeviceptr)address;
  return CUDA_SUCCESS;
}

struct move {
  void *to;
  const void *from; /* NULL for what follows this struct */
  size_t bytes;
};

static void run_move(struct task *task) {
  const struct move *move = (void *)task->data;
  memcpy(move->to, move->from ? move->from : move + 1, move->bytes);
}

/* The bytes for a source of NULL are left to the caller. */
static struct task *new_move(void *to, const void *from, size_t bytes) {
  struct task *task = task_new(run_move, sizeof(struct move) + (from ? 0 : bytes));
  *(struct move *)task->data = (struct move){to, from, bytes};
  return task;
}

static CUresult copy(const char *name, struct task *task, CUstream stream) {
  task->is_copy = true;
  call_begin(name, NULL);
  return call_end(name, NULL, LOCKED(stream_add(stream, task)));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  struct task *task = new_move((void *)to, NULL, bytes);
  memset(task->data + sizeof(struct move), value, bytes);
  return LOCKED(stream_add(stream, task));
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  struct task *task = new_move((void *)to, NULL, count * sizeof value);
  for (size_t i = 0; i < count; i++)
    memcpy(task->data + sizeof(struct move) + i * sizeof value, &value, sizeof value);
  return LOCKED(stream_add(stream, task));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  struct task *task = new_move((void *)to, NULL, bytes);
  memcpy(task->data + sizeof(struct move), from, bytes);
  return copy("cuMemcpyHtoDAsync_v2", task, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy("cuMemcpyDtoHAsync_v2", new_move(to, (void *)from, bytes), stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy("cuMemcpyDtoDAsync_v2", new_move((void *)to, (void *)from, bytes), stream);
}
