#include "hooks/cuda/arguments.h"

#include "common/base/memo.h"
#include "hooks/cuda/calls.h"

#include <string.h>

typedef CUresult parameter_reader(CUfunction, size_t index, size_t *offset, size_t *size);

/* Each size is stored plus 2, and a 1 follows the last. */
enum { NO_MORE = 1, SIZE_BIAS };
static struct memo sizes;

/* What is launched may be a CUkernel in place of a CUfunction. Both calls came with CUDA 12.4. */
static uint64_t ask_for_size(CUfunction kernel, size_t index) {
  parameter_reader *of_function = cuda_driver_function("cuFuncGetParamInfo"),
                   *of_kernel = cuda_driver_function("cuKernelGetParamInfo");
  size_t offset, size;
  if (!of_function)
    agent_unwatched("kernels that are launched outside any op",
                    "update the driver to one for CUDA 12.4; until then, a fault is put on the "
                    "tensor's allocation");
  bool is_found = (of_function && of_function(kernel, index, &offset, &size) == CUDA_SUCCESS) ||
                  (of_kernel && of_kernel(kernel, index, &offset, &size) == CUDA_SUCCESS);
  return is_found ? size + SIZE_BIAS : NO_MORE;
}

static size_t add_words(uint64_t *words, size_t count, const void *from, size_t bytes) {
  size_t added = bytes / sizeof *words < MAX_ARGUMENT_WORDS - count ? bytes / sizeof *words
                                                                    : MAX_ARGUMENT_WORDS - count;
  memcpy(words + count, from, added * sizeof *words);
  return count + added;
}

static size_t read_packed(void **extra, uint64_t *words) {
  const void *buffer = NULL;
  const size_t *bytes = NULL;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2)
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
      buffer = extra[1];
    else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
      bytes = extra[1];
  return buffer && bytes ? add_words(words, 0, buffer, *bytes) : 0;
}

size_t cuda_argument_words(CUfunction kernel, void **values, void **extra,
                           uint64_t words[MAX_ARGUMENT_WORDS]) {
  if (!values)
    return extra ? read_packed(extra, words) : 0;
  for (size_t index = 0, count = 0;; index++) {
    uint64_t key = hash_combine(cuda_kernel_key(kernel), index), size = memo_find(&sizes, key);
    if (!size)
      memo_put(&sizes, key, size = ask_for_size(kernel, index));
    if (size == NO_MORE)
      return count;
    count = add_words(words, count, values[index], size - SIZE_BIAS);
  }
}
