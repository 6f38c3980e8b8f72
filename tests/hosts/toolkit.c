/* Uses the runtime's toolkit in the way that its first argument names. The second is a path. */
#include "tfc.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *path;

static tfc_tensor *counting(tfc_shape shape) {
  int64_t count = tfc_element_count(tfc_zeros(shape));
  return tfc_reshape(tfc_cast(tfc_arange(count), TFC_FLOAT32), shape);
}

static void show(tfc_status status) {
  printf("%d %s\n", status, tfc_error_message());
  tfc_error_clear();
}

static void checks(void) {
  tfc_tensor *x = tfc_named(counting(TFC_SHAPE(2, 3)), "x");
  tfc_tensor *y = tfc_named(counting(TFC_SHAPE(3)), "y");
  tfc_tensor *logs = tfc_named(tfc_log(x), "logs"); /* the birth */
  show(tfc_assert(tfc_dim(x, 0) == 3, "rows"));     /* the first check */
  show(tfc_assert_all(tfc_less(x, tfc_full(TFC_SCALAR, 4)), NULL));
  show(tfc_assert_equal(x, y, "same"));
  show(tfc_assert_shapes({x, "batch, features"}, {y, "batch"}));
  show(tfc_assert_shapes({x, "2,4"}));
  show(tfc_assert_shapes({tfc_zeros(TFC_SHAPE(1)), ""}));
  show(tfc_check_numerics(logs, "after \033[31m log") ? TFC_OK : tfc_error_status());
  show(tfc_assert_finite(tfc_cast(logs, TFC_FLOAT16), NULL));
  tfc_message(TFC_FATAL, "code %d", 7);
  show(tfc_error_status());
  show(tfc_assert_shapes({x, "a;b"}));
}

static void healthy(void) {
  const float odd[] = {1, NAN, INFINITY, -INFINITY, 3.4028235e38F};
  tfc_tensor *x = counting(TFC_SHAPE(2, 3)), *weight = tfc_parameter("w", x);
  tfc_assert(tfc_dim(x, 0) == 2, NULL);
  tfc_assert_all(tfc_is_finite(x), NULL);
  tfc_assert_equal(tfc_cast(x, TFC_INT32), x, NULL);
  tfc_assert_shapes({x, "rows,3"}, {tfc_transpose(x, 0, 1), "...,rows"}, {x, "_,_"});
  tfc_backward(tfc_sum(tfc_print(tfc_check_numerics(weight, NULL), NULL, -1), TFC_ALL_AXES));
  tfc_assert_equal(tfc_grad(weight), tfc_full(TFC_SCALAR, 1), NULL);
  tfc_release(weight);
  x = tfc_import(odd, TFC_FLOAT32, TFC_SHAPE(5));
  tfc_print(tfc_is_nan(x), "nan", -1);
  tfc_print(tfc_is_inf(x), "inf", -1);
  tfc_print(tfc_is_finite(tfc_cast(x, TFC_BFLOAT16)), "finite", -1);
  tfc_print(counting(TFC_SHAPE(5, 10)), "cut", 2);
  tfc_message(TFC_DEBUG, "debug");
  tfc_message(TFC_INFO, "info");
  tfc_message(TFC_WARN, "warn");
  tfc_set_verbosity(TFC_ERROR);
  tfc_message(TFC_WARN, "hidden");
  tfc_message(TFC_ERROR, "error");
}

static void profile(void) {
  tfc_tensor *x = tfc_exp(tfc_zeros(TFC_SHAPE(4)));
  tfc_profiler_start(path);
  tfc_scope_begin("a \"scope\"");
  tfc_tanh(tfc_sqrt(x)); /* the profiled */
  tfc_scope_end();
  tfc_profiler_stop();
  tfc_relu(x);
}

static void summaries(void) {
  tfc_summary *writer = tfc_summary_open(path);
  tfc_tensor *weight = tfc_parameter("w", counting(TFC_SHAPE(3, 2)));
  tfc_summary_scalar(writer, "größe", 3, 1.5);
  tfc_summary_histogram(writer, "spread", 4, counting(TFC_SHAPE(10, 10)));
  tfc_summary_image(writer, "colour", 5, tfc_div_scalar(counting(TFC_SHAPE(2, 4, 3)), 255));
  tfc_summary_image(writer, "grey", 5, tfc_sub_scalar(counting(TFC_SHAPE(2, 1, 2, 1)), 1));
  tfc_summary_audio(writer, "sound", 6, tfc_div_scalar(counting(TFC_SHAPE(3, 2)), 4), 8000);
  tfc_summary_text(writer, "notes", 7, "**bold** é");
  tfc_scope_begin("block");
  tfc_tensor *y = tfc_relu(tfc_matmul(tfc_named(counting(TFC_SHAPE(4, 3)), "x"), weight));
  tfc_summary_graph(writer, tfc_add(tfc_relu(y), y));
  tfc_scope_end();
  tfc_summary_embedding(writer, "words \"é\"", counting(TFC_SHAPE(9, 9)), NULL);
  tfc_summary_embedding(writer, "plain", counting(TFC_SHAPE(2, 1)), NULL);
  tfc_summary_embedding(writer, "words \"é\"", weight, (const char *[]){"a", "b\tc", ""});
  show(tfc_error_status());
  show(tfc_summary_text(writer, "bad", 0, "\xff"));
  show(tfc_summary_image(writer, "bad", 0, weight));
  tfc_summary_close(writer);
  tfc_release(weight);
}

/* ---- A small model with every kind of layer ---- */

enum { PARAMETERS = 7 };
static tfc_tensor *weights[PARAMETERS];
static tfc_rng *noise;

static tfc_tensor *predict(void *oddity, tfc_tensor *x) {
  x = tfc_tanh(tfc_conv2d(x, weights[0], weights[1], 2, 2));
  x = tfc_avg_pool2d(tfc_sigmoid(x), 3, 1);
  x = tfc_max_pool2d(tfc_conv2d(x, weights[2], weights[3], 1, 0), 2, 1);
  tfc_scope_begin("head/<1>");
  x = tfc_matmul(tfc_reshape(tfc_check_numerics(x, NULL), TFC_SHAPE(tfc_dim(x, 0), -1)),
                 weights[4]);
  x = !strcmp(oddity, "exp")      ? tfc_exp(x)
      : !strcmp(oddity, "noise")  ? tfc_add(x, tfc_normal(noise, TFC_SHAPE(5), 0, 1))
      : !strcmp(oddity, "mixing") ? tfc_matmul(tfc_matmul(x, tfc_transpose(x, 0, 1)), x)
      : !strcmp(oddity, "mask")   ? tfc_masked_fill(x, tfc_less(x, tfc_zeros(TFC_SHAPE(5))), 0)
                                  : tfc_softmax(x, 1);
  tfc_scope_end();
  return tfc_log_softmax(tfc_add(weights[6], tfc_matmul(x, weights[5])), -1);
}

static void print_outputs(char *action, tfc_tensor *probe) {
  float outputs[9] = {0};
  tfc_read(predict(action, probe), outputs, sizeof outputs);
  for (int i = 0; i < 9; i++)
    printf("%.9g ", outputs[i]);
}

/* After two steps of four it saves a checkpoint. With "load" it starts from that instead. With
 * "try-load" it loads where it would save, and goes on if that fails. */
static void model(char *action) {
  const tfc_shape shapes[PARAMETERS] = {
      TFC_SHAPE(3, 2, 2, 4), TFC_SHAPE(4),    TFC_SHAPE(2, 2, 4, 3), TFC_SHAPE(3),
      TFC_SHAPE(12, 5),      TFC_SHAPE(5, 3), TFC_SHAPE(3)};
  tfc_rng *rng = noise = tfc_rng_new(strcmp(action, "load") ? 1 : 2);
  for (int i = 0; i < PARAMETERS; i++)
    weights[i] =
        tfc_parameter((char[]){'p', (char)('0' + i), '\0'}, tfc_normal(rng, shapes[i], 0, 0.5));
  tfc_optimizer *adam = tfc_adamw(weights, PARAMETERS, 0.01, 0.9, 0.99, 1e-8, 0.1);
  tfc_checkpoint *state = tfc_checkpoint_new();
  tfc_checkpoint_add_parameters(state, weights, PARAMETERS);
  tfc_checkpoint_add_optimizer(state, "adam", adam);
  tfc_checkpoint_add_rng(state, "rng", rng);
  tfc_tensor *probe = tfc_div_scalar(counting(TFC_SHAPE(3, 9, 8, 2)), 432);
  tfc_checkpoint_set_model(state, predict, action, probe);
  for (int step = strcmp(action, "load") ? 0 : 2; step < 4; step++) {
    if (step == 2) {
      if (!strcmp(action, "load"))
        tfc_checkpoint_load(state, path);
      else if (!strcmp(action, "try-load"))
        show(tfc_checkpoint_load(state, path));
      else
        tfc_checkpoint_save(state, path);
      print_outputs(action, probe);
    }
    tfc_tensor *x = tfc_uniform(rng, TFC_SHAPE(3, 9, 8, 2), 0, 1);
    tfc_backward(tfc_cross_entropy(predict(action, x), tfc_arange(3)));
    tfc_optimizer_step(adam);
  }
  printf("\n%.9g\n", tfc_item(tfc_sum(predict(action, probe), TFC_ALL_AXES)));
  tfc_checkpoint_free(state);
  tfc_optimizer_free(adam);
  tfc_rng_free(rng);
  for (int i = 0; i < PARAMETERS; i++)
    tfc_release(weights[i]);
}

/* Parallel branches of unequal depth, tied weights, and every op that a chain lacks. */
static tfc_tensor *attend(void *unused, tfc_tensor *tokens) {
  (void)unused;
  tfc_tensor *positions = tfc_arange(4), *table = weights[0];
  tokens = tfc_slice(tokens, 1, 1, 8, 2);
  tfc_tensor *x = tfc_add(tfc_embedding(table, tokens), tfc_embedding(weights[1], positions));
  x = tfc_layer_norm(tfc_detach(x), weights[2], tfc_full(TFC_SHAPE(6), 0.25), 1e-3);
  tfc_tensor *values = tfc_gelu(tfc_matmul(x, weights[3]));
  tfc_tensor *keys = tfc_transpose(tfc_matmul(x, weights[4]), 1, 2);
  tfc_tensor *queries = tfc_mul_scalar(tfc_add(tfc_matmul(x, weights[5]), weights[2]), 0.5);
  tfc_tensor *future = tfc_greater(positions, tfc_unsqueeze(positions, 1));
  tfc_tensor *scores = tfc_masked_fill(tfc_matmul(queries, keys), future, -INFINITY);
  x = tfc_sub(x, tfc_matmul(tfc_softmax(scores, -1), tfc_mul(values, weights[2])));
  bool was_enabled = tfc_enable_grad(false);
  x = tfc_div(tfc_matmul(x, weights[6]), tfc_add_scalar(tfc_sigmoid(x), 1));
  tfc_enable_grad(was_enabled);
  x = tfc_matmul(x, tfc_transpose(table, 0, 1));
  return tfc_reshape(x, TFC_SHAPE(tfc_dim(x, 0), 2, 2, -1));
}

/* Saves that model, as noted on one row, and prints its outputs for three. */
static void graph(void) {
  const tfc_shape shapes[PARAMETERS] = {TFC_SHAPE(24, 6), TFC_SHAPE(4, 6), TFC_SHAPE(6),
                                        TFC_SHAPE(6, 6),  TFC_SHAPE(6, 6), TFC_SHAPE(6, 6),
                                        TFC_SHAPE(6, 6)};
  tfc_rng *rng = tfc_rng_new(1);
  for (int i = 0; i < PARAMETERS; i++)
    weights[i] =
        tfc_parameter((char[]){'p', (char)('0' + i), '\0'}, tfc_normal(rng, shapes[i], 0, 0.5));
  tfc_checkpoint *state = tfc_checkpoint_new();
  tfc_checkpoint_add_parameters(state, weights, PARAMETERS);
  tfc_tensor *tokens = tfc_reshape(tfc_arange(24), TFC_SHAPE(3, 8));
  for (int64_t rows = 3; rows > 0; rows -= 2)
    tfc_checkpoint_set_model(state, attend, NULL, tfc_slice(tokens, 0, 0, rows, 1));
  tfc_checkpoint_save(state, path);
  float outputs[3 * 4 * 24] = {0};
  tfc_read(attend(NULL, tokens), outputs, sizeof outputs);
  for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
    printf("%.9g ", outputs[i]);
  tfc_checkpoint_free(state);
  tfc_rng_free(rng);
  for (int i = 0; i < PARAMETERS; i++)
    tfc_release(weights[i]);
}

int main(int argc, char **argv) {
  if (argc < 3)
    return 2;
  path = argv[2];
  if (argc > 3)
    tfc_use_device((tfc_device){TFC_DEVICE_CUDA, 0});
  tfc_pool_begin();
  if (!strcmp(argv[1], "checks"))
    checks();
  else if (!strcmp(argv[1], "healthy"))
    healthy();
  else if (!strcmp(argv[1], "profile"))
    profile();
  else if (!strcmp(argv[1], "summaries"))
    summaries();
  else if (!strcmp(argv[1], "graph"))
    graph();
  else
    model(argv[1]);
  tfc_pool_end();
  fputs(tfc_error_message(), stdout);
  return tfc_error_status() != TFC_OK;
}
