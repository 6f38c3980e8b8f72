#include "agent/device/cuda/driver.h"

#include "agent/api/events.h"
#include "common/base/text.h"
#include "common/linking/binding.h"

#include <dlfcn.h>
#include <stdatomic.h>

struct driver driver;

static bool bind_all(struct driver *found) {
  void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
#define BINDING(name) {#name, &found->name},
  const struct symbol_binding needed[] = {DRIVER_FUNCTIONS(BINDING)},
                              newer[] = {BINDING(cuStreamGetCaptureInfo_v2) BINDING(cuCtxGetId)};
  if (!library) {
    dlerror(); /* or the host's next dlerror() would return ours */
    return false;
  }
  bind_symbols(library, newer, ARRAY_LENGTH(newer));
  return !bind_symbols(library, needed, ARRAY_LENGTH(needed));
}

/* Not pthread_once: a thread that waited there could be holding the loader's lock. */
bool driver_bind(void) {
  enum { UNTRIED, STORING, BOUND, MISSING };
  static atomic_int state;
  if (state == UNTRIED) {
    struct driver found = {0};
    bool is_whole = bind_all(&found);
    if (atomic_compare_exchange_strong(&state, &(int){UNTRIED}, STORING)) {
      driver = found;
      state = is_whole ? BOUND : MISSING;
    }
  }
  while (state == STORING)
    continue;
  if (state == MISSING)
    agent_blind("tensors on CUDA devices (no usable driver is loaded)",
                "use NVIDIA's driver for CUDA 11 or later");
  return state == BOUND;
}

/* Faults of the hardware, and those after which cuda.h says that the process must start again.
 * Older headers lack some names.
 */
bool driver_says_kernel_failed(CUresult result) {
  enum { CONTAINED = 226, TENSOR_MEMORY_LEAK = 721, MPS_CLIENT_TERMINATED = 810 };
  static const int sticky[] = {CUDA_ERROR_ECC_UNCORRECTABLE,
                               CUDA_ERROR_NVLINK_UNCORRECTABLE,
                               CONTAINED,
                               CUDA_ERROR_ILLEGAL_ADDRESS,
                               CUDA_ERROR_LAUNCH_TIMEOUT,
                               CUDA_ERROR_ASSERT,
                               CUDA_ERROR_HARDWARE_STACK_ERROR,
                               CUDA_ERROR_ILLEGAL_INSTRUCTION,
                               CUDA_ERROR_MISALIGNED_ADDRESS,
                               CUDA_ERROR_INVALID_ADDRESS_SPACE,
                               CUDA_ERROR_INVALID_PC,
                               CUDA_ERROR_LAUNCH_FAILED,
                               TENSOR_MEMORY_LEAK,
                               MPS_CLIENT_TERMINATED,
                               CUDA_ERROR_EXTERNAL_DEVICE};
  for (size_t i = 0; i < ARRAY_LENGTH(sticky); i++)
    if ((int)result == sticky[i])
      return true;
  return false;
}

static const char *remedy_for(CUresult result) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return "the scan needs 3 MB of the GPU's memory";
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU ||
      (result >= CUDA_ERROR_INVALID_PTX && result <= CUDA_ERROR_JIT_COMPILATION_DISABLED))
    return "the scan needs compute capability 7.5, and the driver's PTX compiler";
  return "look for an earlier CUDA error in the program's output";
}

bool driver_check(CUresult result, const char *call) {
  if (result == CUDA_SUCCESS)
    return true;
  char what[160];
  struct text text = TEXT_OVER(what);
  const char *name;
  if (driver.cuGetErrorName(result, &name) != CUDA_SUCCESS)
    name = "an unknown error";
  if (driver_says_kernel_failed(result)) {
    text_addf(&text, "a GPU on which a kernel has failed (%s)", name);
    agent_blind(what, "non-finite values that went into the last ops are listed as escaped");
  } else {
    text_addf(&text, "tensors on a GPU (%s failed with %s)", call, name);
    agent_blind(what, remedy_for(result));
  }
  return false;
}
