/* What TensorFlow needs of a driver besides. Its own kernels do nothing here, so the memory that it
 * maps starts as zeros. As in tests/cuda/null, functions leave out what they do not read. */
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define SUCCEEDS(name)                                                                             \
  EXPORT int name(void) {                                                                          \
    return 0;                                                                                      \
  }

int cuMemAlloc_v2(uint64_t *address, size_t bytes);
int cuMemsetD8Async(uint64_t to, unsigned char value, size_t bytes, void *stream);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamSynchronize(void *stream);
int cuCtxSynchronize(void);

EXPORT int cuMemAddressReserve(uint64_t *address, size_t bytes) {
  int result = cuMemAlloc_v2(address, bytes);
  return result ? result : cuMemsetD8Async(*address, 0, bytes, NULL) | cuStreamSynchronize(NULL);
}

EXPORT int cuMemGetAllocationGranularity(size_t *bytes) {
  *bytes = 256;
  return 0;
}

EXPORT int cuMemCreate(uint64_t *handle) {
  *handle = 1;
  return 0;
}

EXPORT int cuStreamCreateWithPriority(void **stream, unsigned flags) {
  return cuStreamCreate(stream, flags);
}

EXPORT int cuEventQuery(void) {
  return cuCtxSynchronize();
}

EXPORT int cuDeviceCanAccessPeer(int *can) {
  *can = 0;
  return 0;
}

EXPORT int cuFuncGetAttribute(int *value) {
  *value = 32;
  return 0;
}

SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuMemMap)
SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuMemUnmap)
SUCCEEDS(cuMemRelease)
SUCCEEDS(cuMemAddressFree)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuDevicePrimaryCtxSetFlags_v2)
