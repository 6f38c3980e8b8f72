/* Trains an image classifier, on Fashion-MNIST by default. --bug plants a numerical fault. */
#include "examples/support/bench.h"
#include "examples/support/cli.h"
#include "examples/support/dataset.h"
#include "examples/support/progress.h"
#include "examples/support/summaries.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tfc.h>

enum { MODEL_MLP, MODEL_CONV };
enum { BUG_NONE, BUG_LOG0, BUG_SQRT0, BUG_LR, BUG_INPUT };

#define MAX_LAYERS 3
#define MOMENTUM 0.9
#define LARGEST_BATCH 65536
#define OVERFIT_BATCH 16
#define EVALUATION_BATCH 250
#define BLANK_IMAGE_STEP 5

typedef struct settings {
  const char *data, *device, *logdir, *save, *resume;
  int model, bug;
  int64_t steps, seed, batch, save_every;
  double rate; /* 0 unless it was given */
  bool overfit, bench;
} settings;

/* ---- The models ---- */

typedef struct layer {
  const char *name;
  tfc_tensor *weight, *bias;
} layer;

typedef struct model {
  layer layers[MAX_LAYERS];
  int layer_count;
  parameter_list parameters;
} model;

/* A weight of rank 4 makes a convolution, and one of rank 2 a dense layer. */
static void add_layer(model *net, tfc_rng *rng, const char *name, tfc_shape shape) {
  double fan_in = 1;
  for (int axis = 0; axis < shape.rank - 1; axis++)
    fan_in *= (double)shape.dims[axis];
  tfc_tensor *weight = tfc_normal(rng, shape, 0, sqrt(2 / fan_in));
  tfc_tensor *bias = tfc_zeros(TFC_SHAPE(shape.dims[shape.rank - 1]));
  layer *added = &net->layers[net->layer_count++];
  added->name = name;
  added->weight = parameters_add(&net->parameters, name, "weight", weight);
  added->bias = parameters_add(&net->parameters, name, "bias", bias);
}

static int pool_size(int64_t height, int64_t width) {
  return height > 1 && width > 1 ? 2 : 1;
}

static void build_model(model *net, int kind, const dataset *data, tfc_rng *rng) {
  tfc_pool_begin();
  if (kind == MODEL_MLP) {
    add_layer(net, rng, "dense1", TFC_SHAPE(data->image_size, 256));
    add_layer(net, rng, "dense2", TFC_SHAPE(256, 128));
    add_layer(net, rng, "output", TFC_SHAPE(128, data->classes));
  } else {
    int shrink = pool_size(data->height, data->width);
    shrink *= pool_size(data->height / shrink, data->width / shrink);
    int64_t area = (data->height / shrink) * (data->width / shrink);
    add_layer(net, rng, "conv1", TFC_SHAPE(3, 3, data->channels, 16));
    add_layer(net, rng, "conv2", TFC_SHAPE(3, 3, 16, 32));
    add_layer(net, rng, "output", TFC_SHAPE(area * 32, data->classes));
  }
  tfc_pool_end();
}

static tfc_tensor *convolve(const layer *conv, tfc_tensor *x) {
  int size = pool_size(tfc_dim(x, 1), tfc_dim(x, 2));
  x = tfc_conv2d(x, conv->weight, conv->bias, 1, 1);
  x = tfc_relu(x);
  return tfc_max_pool2d(x, size, size);
}

static tfc_tensor *dense(const layer *linear, tfc_tensor *x, bool is_hidden) {
  if (tfc_shape_of(x).rank > 2)
    x = tfc_reshape(x, TFC_SHAPE(tfc_dim(x, 0), -1));
  x = tfc_matmul(x, linear->weight);
  x = tfc_add(x, linear->bias);
  return is_hidden ? tfc_relu(x) : x;
}

static tfc_tensor *predict(const model *net, tfc_tensor *x) {
  for (int i = 0; i < net->layer_count; i++) {
    const layer *current = &net->layers[i];
    tfc_scope_begin(current->name);
    if (tfc_shape_of(current->weight).rank == 4)
      x = convolve(current, x);
    else
      x = dense(current, x, i < net->layer_count - 1);
    tfc_scope_end();
  }
  return tfc_named(x, "logits");
}

/* ---- The losses, and the planted bugs ---- */

/* --bug log0: right on paper, but a confident model rounds a probability to 0. */
static tfc_tensor *cross_entropy(tfc_tensor *logits, tfc_tensor *labels) {
  tfc_tensor *targets = tfc_one_hot(labels, tfc_dim(logits, 1));
  tfc_tensor *probs = tfc_named(tfc_softmax(logits, 1), "probs");
  tfc_tensor *logp = tfc_log(probs);
  tfc_tensor *total = tfc_sum(tfc_mul(targets, logp), TFC_ALL_AXES);
  return tfc_div_scalar(total, -(double)tfc_dim(logits, 0));
}

/* --bug sqrt0: the norm of a bias that starts as zeros is fine, but its slope is infinite. */
static tfc_tensor *norm_penalty(tfc_tensor *parameter) {
  tfc_tensor *squares = tfc_sum(tfc_mul(parameter, parameter), TFC_ALL_AXES);
  tfc_tensor *norm = tfc_sqrt(tfc_named(squares, "squares"));
  return tfc_mul_scalar(norm, 1e-3);
}

/* --bug input: stretching each image to full brightness divides a blank one by zero. */
static void stretch_contrast(batch *examples, int64_t image_size, int64_t step) {
  if (step == BLANK_IMAGE_STEP)
    memset(examples->pixels + examples->count / 2 * image_size, 0, image_size * sizeof(float));
  for (int64_t image = 0; image < examples->count; image++) {
    float *pixels = examples->pixels + image * image_size, brightest = 0;
    for (int64_t i = 0; i < image_size; i++)
      brightest = fmaxf(brightest, pixels[i]);
    for (int64_t i = 0; i < image_size; i++)
      pixels[i] /= brightest;
  }
}

/* --bug lr: each update multiplies the activations, until a layer overflows. --bug log0 only needs
 * a rate that makes the model overconfident, at which tfc_cross_entropy stays finite. */
static double default_rate(int kind, int bug) {
  if (bug == BUG_LR)
    return 1e8;
  if (bug == BUG_LOG0)
    return kind == MODEL_MLP ? 0.8 : 2;
  return 0.03;
}

static tfc_tensor *compute_loss(const model *net, int bug, tfc_tensor *logits, tfc_tensor *labels) {
  tfc_tensor *loss;
  tfc_scope_begin("loss");
  if (bug == BUG_LOG0)
    loss = cross_entropy(logits, labels);
  else
    loss = tfc_cross_entropy(logits, labels);
  if (bug == BUG_SQRT0)
    loss = tfc_add(loss, norm_penalty(net->layers[net->layer_count - 1].bias));
  tfc_scope_end();
  return tfc_named(loss, "loss");
}

/* ---- Training ---- */

typedef struct trainer {
  settings settings;
  dataset data;
  shuffler deck;
  batch examples;
  model net;
  tfc_rng *rng;
  tfc_optimizer *optimizer;
  int64_t step;
} trainer;

static tfc_tensor *import_images(const dataset *data, const batch *examples) {
  tfc_shape shape = TFC_SHAPE(examples->count, data->height, data->width, data->channels);
  return tfc_named(tfc_import(examples->pixels, TFC_FLOAT32, shape), "images");
}

static tfc_tensor *import_labels(const batch *examples) {
  return tfc_named(tfc_import(examples->labels, TFC_INT32, TFC_SHAPE(examples->count)), "labels");
}

static double train_step(void *state) {
  trainer *run = state;
  tfc_pool_begin();

  tfc_trace_begin("input");
  if (run->step == 0 || !run->settings.overfit)
    batch_fill_shuffled(&run->examples, &run->data, &run->deck, run->rng);
  if (run->settings.bug == BUG_INPUT)
    stretch_contrast(&run->examples, run->data.image_size, run->step);
  tfc_tensor *images = import_images(&run->data, &run->examples);
  tfc_tensor *labels = import_labels(&run->examples);
  tfc_trace_end();

  tfc_trace_begin("forward");
  tfc_tensor *logits = predict(&run->net, images);
  tfc_tensor *loss = compute_loss(&run->net, run->settings.bug, logits, labels);
  tfc_trace_end();

  tfc_trace_begin("backward");
  tfc_backward(loss);
  tfc_trace_end();

  tfc_trace_begin("update");
  tfc_optimizer_step(run->optimizer);
  tfc_trace_end();

  double value = tfc_item(loss);
  tfc_pool_end();
  die_on_tfc_error();
  tfc_mark_step();
  run->step++;
  return value;
}

static double count_correct(const trainer *run, const batch *examples) {
  tfc_pool_begin();
  tfc_tensor *guesses = tfc_argmax(predict(&run->net, import_images(&run->data, examples)), 1);
  tfc_tensor *hits = tfc_cast(tfc_equal(guesses, import_labels(examples)), TFC_FLOAT32);
  double correct = tfc_item(tfc_sum(hits, TFC_ALL_AXES));
  tfc_pool_end();
  die_on_tfc_error();
  return correct;
}

static double test_accuracy(const trainer *run) {
  const split *test = &run->data.test;
  batch examples = batch_new(&run->data, EVALUATION_BATCH);
  double correct = 0;
  for (int64_t first = 0; first < test->count; first += examples.count) {
    if (examples.count > test->count - first)
      examples.count = test->count - first;
    batch_fill_in_order(&examples, &run->data, test, first);
    correct += count_correct(run, &examples);
  }
  batch_free(&examples);
  return correct / (double)test->count;
}

/* ---- Summaries and checkpoints ---- */

static tfc_tensor *forward(void *run, tfc_tensor *images) {
  return predict(&((trainer *)run)->net, images);
}

/* Everything that the next step depends on. */
static tfc_checkpoint *list_state(trainer *run) {
  tfc_checkpoint *state = tfc_checkpoint_new();
  tfc_checkpoint_add_parameters(state, run->net.parameters.items, run->net.parameters.count);
  tfc_checkpoint_add_optimizer(state, "optimizer", run->optimizer);
  tfc_checkpoint_add_rng(state, "train/rng", run->rng);
  tfc_checkpoint_add_integers(state, "train/step", &run->step, 1);
  tfc_checkpoint_add_integers(state, "train/order", run->deck.order, run->data.train.count);
  tfc_checkpoint_add_integers(state, "train/dealt", &run->deck.dealt, 1);
  return state;
}

enum { KEPT_MODEL, KEPT_BUG, KEPT_BATCH, KEPT_SEED, KEPT_OVERFIT, KEPT_COUNT };

static void save(trainer *run) {
  const settings *s = &run->settings;
  int64_t kept[KEPT_COUNT] = {s->model, s->bug, s->batch, s->seed, s->overfit};
  tfc_checkpoint *state = list_state(run);
  tfc_checkpoint_add_integers(state, "train/settings", kept, KEPT_COUNT);
  tfc_pool_begin();
  tfc_shape shape = TFC_SHAPE(1, run->data.height, run->data.width, run->data.channels);
  tfc_checkpoint_set_model(state, forward, run, tfc_named(tfc_zeros(shape), "images"));
  tfc_pool_end();
  if (tfc_error_status() == TFC_OK)
    tfc_checkpoint_save(state, s->save);
  tfc_checkpoint_free(state);
  die_on_tfc_error();
}

static void load_or_die(tfc_checkpoint *state, const char *path) {
  if (tfc_checkpoint_load(state, path) != TFC_OK)
    die(EXIT_BAD_INPUT, "%s", tfc_error_message());
  tfc_checkpoint_free(state);
}

static void read_kept_settings(settings *s) {
  int64_t kept[KEPT_COUNT] = {0};
  tfc_checkpoint *state = tfc_checkpoint_new();
  tfc_checkpoint_add_integers(state, "train/settings", kept, KEPT_COUNT);
  load_or_die(state, s->resume);
  if ((uint64_t)kept[KEPT_MODEL] > MODEL_CONV || (uint64_t)kept[KEPT_BUG] > BUG_INPUT ||
      (uint64_t)kept[KEPT_BATCH] - 1 >= LARGEST_BATCH)
    die(EXIT_BAD_INPUT, "%s holds settings that are out of range; use an earlier one", s->resume);
  s->model = (int)kept[KEPT_MODEL];
  s->bug = (int)kept[KEPT_BUG];
  s->batch = kept[KEPT_BATCH];
  s->seed = kept[KEPT_SEED];
  s->overfit = kept[KEPT_OVERFIT];
}

static void resume(trainer *run) {
  /* Its one batch is dealt only at step 0. */
  if (run->settings.overfit)
    batch_fill_shuffled(&run->examples, &run->data, &run->deck, run->rng);
  load_or_die(list_state(run), run->settings.resume);
  if (run->step < 0 || !shuffler_is_valid(&run->deck, &run->data))
    die(EXIT_BAD_INPUT, "%s holds a step or an order that is out of range; use an earlier one",
        run->settings.resume);
  if (run->settings.rate)
    tfc_optimizer_set_rate(run->optimizer, run->settings.rate);
}

static void train(trainer *run, tfc_summary *summaries) {
  const settings *s = &run->settings;
  while (run->step < s->steps) {
    int64_t step = run->step;
    double loss = train_step(run);
    progress_report(step, s->steps, loss);
    if (summaries)
      summarise_step(summaries, step, s->steps, loss, &run->net.parameters);
    if (s->save && s->save_every && run->step % s->save_every == 0 && run->step < s->steps)
      save(run);
  }
  if (s->save)
    save(run);
}

static void train_and_test(trainer *run) {
  printf("%s with %" PRId64 " weights, %" PRId64 " images of %" PRId64 "x%" PRId64 ", %" PRId64
         " classes\n",
         run->settings.model == MODEL_MLP ? "mlp" : "conv",
         parameters_element_count(&run->net.parameters), run->data.train.count, run->data.height,
         run->data.width, run->data.classes);
  tfc_summary *summaries = run->settings.logdir ? tfc_summary_open(run->settings.logdir) : NULL;
  die_on_tfc_error();
  train(run, summaries);
  if (summaries)
    summarise_model(summaries, run->step, &run->data, forward, run);
  parameters_print_hash(&run->net.parameters);

  tfc_enable_grad(false);
  tfc_trace_begin("evaluate");
  if (run->settings.overfit && run->step > 0)
    printf("batch accuracy: %.2f\n",
           count_correct(run, &run->examples) / (double)run->examples.count);
  double accuracy = test_accuracy(run);
  printf("test accuracy: %.2f\n", accuracy);
  tfc_trace_end();
  if (summaries)
    tfc_summary_scalar(summaries, "test accuracy", run->step, accuracy);
  tfc_summary_close(summaries);
  die_on_tfc_error();
}

static settings read_settings(int argc, char **argv) {
  settings s = {.data = DEFAULT_DATA_FOLDER, .steps = -1, .seed = 1};
  const cli_option options[] = {
      {"data", "DIR", "a folder of IDX files (default " DEFAULT_DATA_FOLDER ")", .text = &s.data},
      {"model", "mlp|conv", "the network (default mlp)", .choice = &s.model},
      {"device", "NAME", DEVICE_HELP, .text = &s.device},
      {"steps", "N", "training steps (default 1500; conv 600; --overfit 200; --bug 50)",
       .integer = &s.steps},
      {"batch", "N", "images per step (default 128; conv 64; --overfit 16)", .integer = &s.batch,
       .minimum = 1, .maximum = LARGEST_BATCH},
      {"lr", "RATE", "the learning rate (default 0.03; --bug log0 and lr raise it)",
       .positive = &s.rate},
      {"seed", "N", "for the weights and the order of the images (default 1)", .integer = &s.seed},
      {"overfit", NULL, "train on one small batch; the loss should fall to nearly 0",
       .flag = &s.overfit},
      {"bug", "none|log0|sqrt0|lr|input",
       "plant a fault in the loss, the backward pass, the rate or the data", .choice = &s.bug},
      {"logdir", "DIR", "write summaries for TensorBoard", .text = &s.logdir},
      {"save", "FILE", "write a checkpoint when training ends", .text = &s.save},
      {"save-every", "N", "and after every N steps", .integer = &s.save_every, .minimum = 1},
      {"resume", "FILE", "go on from a checkpoint, with its settings, until --steps in all",
       .text = &s.resume},
      {"bench", NULL, BENCH_HELP, .flag = &s.bench},
      {0},
  };
  const char *summary = "Trains an image classifier and prints its test accuracy.";
  cli_parse(argc, argv, summary, options);
  if (s.resume) {
    read_kept_settings(&s);
    cli_parse(argc, argv, summary, options); /* flags have the last word */
  }
  if (s.save_every && !s.save)
    die(EXIT_BAD_INPUT, "--save-every needs --save FILE");
  if (s.save)
    need_writable_folder_of(s.save);
  if (s.steps < 0)
    s.steps = s.bug ? 50 : s.overfit ? 200 : s.model == MODEL_CONV ? 600 : 1500;
  if (!s.batch)
    s.batch = s.overfit ? OVERFIT_BATCH : s.model == MODEL_CONV ? 64 : 128;
  return s;
}

int main(int argc, char **argv) {
  trainer run = {.settings = read_settings(argc, argv)};
  use_named_device(run.settings.device);
  run.data = dataset_load(run.settings.data);
  run.deck = shuffler_new(&run.data);
  run.examples = batch_new(&run.data, run.settings.batch);
  run.rng = tfc_rng_new(run.settings.seed);
  build_model(&run.net, run.settings.model, &run.data, run.rng);
  parameter_list *parameters = &run.net.parameters;
  double rate =
      run.settings.rate ? run.settings.rate : default_rate(run.settings.model, run.settings.bug);
  run.optimizer = tfc_sgd(parameters->items, parameters->count, rate, MOMENTUM, 0);
  die_on_tfc_error();
  if (run.settings.resume)
    resume(&run);
  die_on_tfc_error();

  if (run.settings.bench)
    serve_benchmark(train_step, &run);
  else
    train_and_test(&run);

  tfc_optimizer_free(run.optimizer);
  parameters_release(parameters);
  tfc_rng_free(run.rng);
  batch_free(&run.examples);
  shuffler_free(&run.deck);
  dataset_free(&run.data);
  return 0;
}
