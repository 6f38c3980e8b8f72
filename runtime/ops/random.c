#include "runtime/core/random.h"

#include "runtime/ops/ops.h"

#include <stdlib.h>

tfc_rng *tfc_rng_new_at(const tfc_site *site, uint64_t seed) {
  context cx = CONTEXT(site);
  tfc_rng *rng = allocate_record(&cx, sizeof *rng);
  if (rng)
    rng->state = seed;
  return rng;
}

void tfc_rng_free(tfc_rng *rng) {
  free(rng);
}

uint64_t tfc_rng_next(tfc_rng *rng) {
  if (!rng)
    return 0;
  uint64_t bits = random_bits(rng->state, 0);
  rng->state += RANDOM_INCREMENT;
  return bits;
}

uint64_t tfc_rng_state(const tfc_rng *rng) {
  return rng ? rng->state : 0;
}

static tfc_tensor *draw(context *cx, tfc_rng *rng, op_request *request, const tfc_shape *shape) {
  if (!rng)
    return fail_on_null(cx, "the generator");
  request->attributes.random_key = tfc_rng_next(rng);
  return launch(cx, request, TFC_FLOAT32, shape);
}

static tfc_tensor *dropout_gradient(context *cx, const node *of, int input) {
  return gradient_by_kernel(cx, of, input, OP_dropout_backward, NULL, NULL);
}

static tfc_tensor *dropout(context *cx, tfc_rng *rng, tfc_tensor *x, double rate) {
  if (!need_float(cx, x))
    return NULL;
  if (!(rate >= 0 && rate <= 1))
    return fail(cx, TFC_ERROR_ARGUMENT, "the rate must be from 0 to 1, not %g", rate);
  op_request request = {.op = OP_dropout,
                        .inputs = {op_dense(cx, x)},
                        .scalars = {rate},
                        .scalar_count = 1,
                        .gradient = dropout_gradient};
  return draw(cx, rng, &request, &x->shape);
}

tfc_tensor *tfc_uniform_at(const tfc_site *site, tfc_rng *rng, tfc_shape shape, double low,
                           double high) {
  op_request request = {.op = OP_uniform, .scalars = {low, high}, .scalar_count = 2};
  RETURN_TENSOR(site, draw(cx, rng, &request, &shape));
}

tfc_tensor *tfc_normal_at(const tfc_site *site, tfc_rng *rng, tfc_shape shape, double mean,
                          double deviation) {
  op_request request = {.op = OP_normal, .scalars = {mean, deviation}, .scalar_count = 2};
  RETURN_TENSOR(site, draw(cx, rng, &request, &shape));
}

tfc_tensor *tfc_dropout_at(const tfc_site *site, tfc_rng *rng, tfc_tensor *x, double rate) {
  RETURN_TENSOR(site, dropout(cx, rng, x, rate));
}
