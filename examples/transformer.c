/* Trains a small character-level transformer and prints a sample. Its causal mask fills half of
 * every attention matrix with -Inf on purpose, which a NaN checker has to let pass. */
#include "examples/support/bench.h"
#include "examples/support/cli.h"
#include "examples/support/parameters.h"
#include "examples/support/progress.h"
#include "examples/support/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tfc.h>
#include <tfc_toolkit.h>

enum { BLOCKS = 2, WIDTH = 64, HEADS = 4, CONTEXT = 32, BATCH = 16, SAMPLE_LENGTH = 240 };

#define DROPOUT 0.1
#define PEAK_RATE 3e-3
#define WARM_UP_STEPS 20
#define TEMPERATURE 0.6

/* A dense layer, or a layer norm with its gain as the weight. */
typedef struct affine {
  tfc_tensor *weight, *bias;
} affine;

typedef struct block {
  char name[16];
  affine attention_norm, query_key_value, attention_output;
  affine mlp_norm, mlp_hidden, mlp_output;
} block;

typedef struct transformer {
  tfc_tensor *token_table, *position_table;
  block blocks[BLOCKS];
  affine final_norm, head;
  parameter_list parameters;
  token_text text;
  tfc_rng *rng;
  tfc_optimizer *optimizer;
  int64_t step;
} transformer;

static tfc_tensor *random_matrix(transformer *net, int64_t rows, int64_t columns) {
  return tfc_normal(net->rng, TFC_SHAPE(rows, columns), 0, 0.05);
}

static tfc_tensor *unit_gain(void) {
  return tfc_full(TFC_SHAPE(WIDTH), 1);
}

static affine new_affine(transformer *net, const char *parent, const char *name,
                         tfc_tensor *weight) {
  char path[64];
  snprintf(path, sizeof path, "%s/%s", parent, name);
  affine layer = {.weight = parameters_add(&net->parameters, path, "weight", weight)};
  tfc_tensor *zeros = tfc_zeros(TFC_SHAPE(tfc_dim(weight, -1)));
  layer.bias = parameters_add(&net->parameters, path, "bias", zeros);
  return layer;
}

static void build(transformer *net) {
  int vocabulary = net->text.vocabulary;
  tfc_pool_begin();
  net->token_table = parameters_add(&net->parameters, "embedding", "tokens",
                                    random_matrix(net, vocabulary, WIDTH));
  net->position_table = parameters_add(&net->parameters, "embedding", "positions",
                                       random_matrix(net, CONTEXT, WIDTH));
  for (int i = 0; i < BLOCKS; i++) {
    block *b = &net->blocks[i];
    snprintf(b->name, sizeof b->name, "block%d", i);
    b->attention_norm = new_affine(net, b->name, "attention/norm", unit_gain());
    b->query_key_value =
        new_affine(net, b->name, "attention/qkv", random_matrix(net, WIDTH, 3 * WIDTH));
    b->attention_output =
        new_affine(net, b->name, "attention/output", random_matrix(net, WIDTH, WIDTH));
    b->mlp_norm = new_affine(net, b->name, "mlp/norm", unit_gain());
    b->mlp_hidden = new_affine(net, b->name, "mlp/hidden", random_matrix(net, WIDTH, 4 * WIDTH));
    b->mlp_output = new_affine(net, b->name, "mlp/output", random_matrix(net, 4 * WIDTH, WIDTH));
  }
  net->final_norm = new_affine(net, "head", "norm", unit_gain());
  net->head = new_affine(net, "head", "output", random_matrix(net, WIDTH, vocabulary));
  tfc_pool_end();
}

static tfc_tensor *dense(affine layer, tfc_tensor *x) {
  return tfc_add(tfc_matmul(x, layer.weight), layer.bias);
}

static tfc_tensor *normalise(affine layer, tfc_tensor *x) {
  return tfc_layer_norm(x, layer.weight, layer.bias, 1e-5);
}

/* [batch, time, width] to the same. */
static tfc_tensor *attend(const block *b, tfc_tensor *x, tfc_tensor *future) {
  int64_t head_width = WIDTH / HEADS;
  tfc_tensor *heads = dense(b->query_key_value, x);
  heads = tfc_reshape(heads, TFC_SHAPE(tfc_dim(x, 0), tfc_dim(x, 1), 3 * HEADS, head_width));
  heads = tfc_transpose(heads, 1, 2);
  tfc_tensor *queries = tfc_slice(heads, 1, 0, HEADS, 1);
  tfc_tensor *keys = tfc_slice(heads, 1, HEADS, 2 * HEADS, 1);
  tfc_tensor *values = tfc_slice(heads, 1, 2 * HEADS, 3 * HEADS, 1);

  tfc_tensor *scores = tfc_matmul(queries, tfc_transpose(keys, 2, 3));
  scores = tfc_div_scalar(scores, sqrt((double)head_width));
  scores = tfc_named(tfc_masked_fill(scores, future, -INFINITY), "scores");
  tfc_tensor *mixed = tfc_matmul(tfc_softmax(scores, -1), values);
  return dense(b->attention_output, tfc_reshape(tfc_transpose(mixed, 1, 2), tfc_shape_of(x)));
}

static tfc_tensor *add_residual(transformer *net, tfc_tensor *x, tfc_tensor *change,
                                bool training) {
  return tfc_add(x, training ? tfc_dropout(net->rng, change, DROPOUT) : change);
}

/* Tokens [batch, time] to the logits of the next ones, [batch, time, vocabulary]. */
static tfc_tensor *predict(transformer *net, tfc_tensor *tokens, bool training) {
  tfc_scope_begin("embedding");
  tfc_tensor *positions = tfc_arange(tfc_dim(tokens, 1));
  tfc_tensor *future = tfc_named(tfc_greater(positions, tfc_unsqueeze(positions, 1)), "future");
  tfc_tensor *x = tfc_embedding(net->token_table, tokens);
  x = tfc_add(x, tfc_embedding(net->position_table, positions));
  tfc_scope_end();

  for (const block *b = net->blocks; b < net->blocks + BLOCKS; b++) {
    tfc_scope_begin(b->name);
    tfc_scope_begin("attention");
    x = add_residual(net, x, attend(b, normalise(b->attention_norm, x), future), training);
    tfc_scope_end();
    tfc_scope_begin("mlp");
    tfc_tensor *hidden = tfc_gelu(dense(b->mlp_hidden, normalise(b->mlp_norm, x)));
    x = add_residual(net, x, dense(b->mlp_output, hidden), training);
    tfc_scope_end();
    tfc_scope_end();
  }

  tfc_scope_begin("head");
  tfc_tensor *logits = dense(net->head, normalise(net->final_norm, x));
  tfc_scope_end();
  return logits;
}

/* Random passages, each one token longer than the context. */
static tfc_tensor *next_passages(transformer *net) {
  int32_t passages[BATCH][CONTEXT + 1];
  for (int row = 0; row < BATCH; row++) {
    uint64_t start = tfc_rng_next(net->rng) % (uint64_t)(net->text.length - CONTEXT);
    for (int i = 0; i <= CONTEXT; i++)
      passages[row][i] = net->text.tokens[start + i];
  }
  return tfc_import(passages, TFC_INT32, TFC_SHAPE(BATCH, CONTEXT + 1));
}

static double train_step(void *state) {
  transformer *net = state;
  tfc_pool_begin();

  tfc_trace_begin("input");
  tfc_tensor *passages = next_passages(net);
  tfc_tensor *tokens = tfc_slice(passages, 1, 0, CONTEXT, 1);
  tfc_tensor *targets = tfc_slice(passages, 1, 1, CONTEXT + 1, 1);
  tfc_trace_end();

  tfc_trace_begin("forward");
  tfc_tensor *loss = tfc_cross_entropy(predict(net, tokens, true), targets);
  tfc_trace_end();

  tfc_trace_begin("backward");
  tfc_backward(loss);
  tfc_trace_end();

  tfc_trace_begin("update");
  tfc_clip_grad_norm(net->parameters.items, net->parameters.count, 1);
  tfc_optimizer_set_rate(net->optimizer, PEAK_RATE * fmin(1, (double)++net->step / WARM_UP_STEPS));
  tfc_optimizer_step(net->optimizer);
  tfc_trace_end();

  double value = tfc_item(loss);
  tfc_pool_end();
  die_on_tfc_error();
  tfc_mark_step();
  return value;
}

static int32_t draw_token(transformer *net, const int32_t context[CONTEXT]) {
  tfc_pool_begin();
  tfc_tensor *logits = predict(net, tfc_import(context, TFC_INT32, TFC_SHAPE(1, CONTEXT)), false);
  tfc_tensor *last = tfc_slice(logits, 1, CONTEXT - 1, CONTEXT, 1);
  float probabilities[256];
  tfc_read(tfc_softmax(tfc_div_scalar(last, TEMPERATURE), -1), probabilities,
           net->text.vocabulary * sizeof(float));
  tfc_pool_end();
  die_on_tfc_error();

  double remaining = ldexp((double)tfc_rng_next(net->rng), -64);
  int32_t token = 0;
  while (token < net->text.vocabulary - 1 && (remaining -= probabilities[token]) >= 0)
    token++;
  return token;
}

/* Continues the opening of the text. */
static void print_sample(transformer *net) {
  int32_t tokens[SAMPLE_LENGTH];
  tfc_enable_grad(false);
  tfc_trace_begin("sample");
  puts("sample:");
  for (int i = 0; i < SAMPLE_LENGTH; i++) {
    tokens[i] = i < CONTEXT ? net->text.tokens[i] : draw_token(net, tokens + i - CONTEXT);
    text_print_token(&net->text, tokens[i]);
  }
  putchar('\n');
  tfc_trace_end();
}

static tfc_tensor *serve(void *net, tfc_tensor *tokens) {
  return tfc_named(predict(net, tokens, false), "logits");
}

/* The weights and the layers, for `tfc convert`. */
static void save(transformer *net, const char *path) {
  tfc_checkpoint *state = tfc_checkpoint_new();
  tfc_checkpoint_add_parameters(state, net->parameters.items, net->parameters.count);
  tfc_pool_begin();
  tfc_tensor *tokens = tfc_import((int32_t[CONTEXT]){0}, TFC_INT32, TFC_SHAPE(1, CONTEXT));
  tfc_checkpoint_set_model(state, serve, net, tfc_named(tokens, "tokens"));
  tfc_pool_end();
  if (tfc_error_status() == TFC_OK)
    tfc_checkpoint_save(state, path);
  tfc_checkpoint_free(state);
  die_on_tfc_error();
}

int main(int argc, char **argv) {
  const char *path = NULL, *device = NULL, *checkpoint = NULL;
  int64_t steps = 400, seed = 1;
  bool bench = false;
  const cli_option options[] = {
      {"text", "FILE", "the text to learn (default: a built-in story)", .text = &path},
      {"device", "NAME", DEVICE_HELP, .text = &device},
      {"steps", "N", "training steps (default 400)", .integer = &steps},
      {"seed", "N", "for the weights, the batches and the sample (default 1)", .integer = &seed},
      {"save", "FILE", "write the trained model, for tfc convert", .text = &checkpoint},
      {"bench", NULL, BENCH_HELP, .flag = &bench},
      {0},
  };
  cli_parse(argc, argv, "Trains a character-level transformer and prints a sample.", options);
  use_named_device(device);
  if (checkpoint)
    need_writable_folder_of(checkpoint);

  transformer net = {.text = text_load(path, CONTEXT + 1), .rng = tfc_rng_new(seed)};
  build(&net);
  net.optimizer =
      tfc_adamw(net.parameters.items, net.parameters.count, PEAK_RATE, 0.9, 0.99, 1e-8, 0.01);
  die_on_tfc_error();

  if (bench) {
    serve_benchmark(train_step, &net);
  } else {
    printf("transformer with %" PRId64 " weights, %" PRId64 " bytes of text, %d distinct\n",
           parameters_element_count(&net.parameters), net.text.length, net.text.vocabulary);
    for (int64_t step = 0; step < steps; step++)
      progress_report(step, steps, train_step(&net));
    parameters_print_hash(&net.parameters);
    if (checkpoint)
      save(&net, checkpoint);
    print_sample(&net);
  }

  tfc_optimizer_free(net.optimizer);
  parameters_release(&net.parameters);
  tfc_rng_free(net.rng);
  text_free(&net.text);
  return 0;
}
