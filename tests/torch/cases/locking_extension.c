/* An extension that runs PyTorch ops under a mutex of its own, with the GIL released. An observer
 * that took the GIL in those ops would deadlock with a thread that holds it and wants the mutex. */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool held, wanted;
static int overflows;

static void overflow(void *libtorch) {
  int32_t (*float32)(void) = dlsym(libtorch, "aoti_torch_dtype_float32");
  int32_t (*cpu)(void) = dlsym(libtorch, "aoti_torch_device_type_cpu");
  int32_t (*empty)(int64_t, const int64_t *, const int64_t *, int32_t, int32_t, int32_t, void **) =
      dlsym(libtorch, "aoti_torch_empty_strided");
  int32_t (*multiply)(void *, void *, void *) = dlsym(libtorch, "aoti_torch_mm_out");
  int32_t (*data)(void *, float **) = dlsym(libtorch, "aoti_torch_get_data_ptr");
  void *large, *product;
  float *value;
  const int64_t ones[] = {1, 1};
  if (empty(2, ones, ones, float32(), cpu(), 0, &large) || data(large, &value))
    return;
  *value = 3e38F;
  if (!empty(2, ones, ones, float32(), cpu(), 0, &product) && !multiply(product, large, large) &&
      !data(product, &value))
    overflows += isinf(*value) != 0;
}

void run_ops_under_mutex(const char *libtorch) {
  pthread_mutex_lock(&mutex);
  held = 1;
  while (!wanted)
    usleep(1000);
  overflow(dlopen(libtorch, RTLD_LAZY | RTLD_NOLOAD));
  pthread_mutex_unlock(&mutex);
}

void wait_until_mutex_is_held(void) {
  while (!held)
    usleep(1000);
}

int take_mutex(void) {
  wanted = 1;
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
  return overflows;
}
