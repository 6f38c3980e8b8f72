/* loops CASE STEPS: training loops that are slow, that diverge or that run out of memory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tfc.h>
#include <unistd.h>

#define WIDTH 256
#define ONSET 200

static const char *which;

static bool is(const char *name) {
  return !strcmp(which, name);
}

static tfc_tensor *load_batch(void) {
  static float pixels[WIDTH * WIDTH] = {1};
  usleep(is("slow_input") ? 40000 : 0);
  return tfc_import(pixels, TFC_FLOAT32, TFC_SHAPE(is("compute") ? WIDTH : 4, WIDTH)); /* input */
}

static void train_step(tfc_tensor *weight, tfc_optimizer *sgd, long step) {
  tfc_pool_begin();
  tfc_tensor *x = load_batch();
  tfc_scope_begin("layer");
  for (int i = 0; i < (is("compute") ? 8 : 1); i++)
    x = tfc_matmul(x, weight); /* compute */
  tfc_scope_end();
  if (is("diverge"))
    tfc_cast(x, TFC_FLOAT16);
  tfc_backward(tfc_mean(x, TFC_ALL_AXES));
  usleep(is("slow_logging") ? 40000 : 0);
  tfc_optimizer_step(sgd);
  if (is("diverge") && step >= ONSET)
    tfc_assign(weight, tfc_mul_scalar(weight, 1.08)); /* grows */
  if (is("leak"))
    tfc_retain(tfc_zeros(TFC_SHAPE(1000, 250))); /* leaks */
  tfc_pool_end();
  tfc_mark_step();
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  which = argv[1];
  tfc_memory_set_limit(is("leak") ? 20000000 : 0);
  tfc_tensor *weight =
      tfc_parameter("weight", tfc_full(TFC_SHAPE(WIDTH, WIDTH), is("diverge") ? 1.1 : 1.0 / WIDTH));
  tfc_optimizer *sgd = tfc_sgd(&weight, 1, 1e-6, 0, 0);
  for (long step = 0; step < strtol(argv[2], NULL, 10) && tfc_error_status() == TFC_OK; step++)
    train_step(weight, sgd, step);
  fputs(tfc_error_message(), stderr);
  return tfc_error_status() != TFC_OK;
}
