/* Trains for 80 steps. In step 60 a divisor is tiny. */
#include <tfc.h>

int main(void) {
  tfc_rng *rng = tfc_rng_new(1);
  tfc_pool_begin();
  tfc_tensor *w = tfc_parameter("w", tfc_full(TFC_SHAPE(16), 1));
  tfc_pool_end();
  tfc_optimizer *adam = tfc_adamw(&w, 1, 0.001, 0.9, 0.99, 1e-8, 0);
  for (int step = 0; step < 80; step++) {
    tfc_pool_begin();
    tfc_tensor *x = tfc_mul(w, tfc_uniform(rng, TFC_SHAPE(16), 1, 2));
    x = tfc_div(x, tfc_full(TFC_SHAPE(16), step == 60 ? 1e-5 : 1)); /* origin */
    tfc_backward(tfc_mean(tfc_mul(x, x), TFC_ALL_AXES));
    tfc_optimizer_step(adam);
    tfc_pool_end();
    tfc_mark_step();
  }
  tfc_optimizer_free(adam);
  tfc_release(w);
  tfc_rng_free(rng);
  return tfc_error_status();
}
