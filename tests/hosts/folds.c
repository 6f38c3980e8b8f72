/* Trains three models in turn on one line, so the loss starts high three times. */
#include <tfc.h>

int main(void) {
  for (int fold = 0; fold < 3; fold++) {
    tfc_pool_begin();
    tfc_tensor *w = tfc_parameter("w", tfc_full(TFC_SHAPE(16), 1));
    tfc_pool_end();
    tfc_optimizer *sgd = tfc_sgd(&w, 1, 0.5, 0, 0);
    for (int step = 0; step < 100; step++) {
      tfc_pool_begin();
      tfc_backward(tfc_mean(tfc_mul(w, w), TFC_ALL_AXES));
      tfc_optimizer_step(sgd);
      tfc_pool_end();
      tfc_mark_step();
    }
    tfc_optimizer_free(sgd);
    tfc_release(w);
  }
  return tfc_error_status();
}
