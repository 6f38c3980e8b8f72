/* The list of what a checkpoint holds, and copying it to and from a file. */
#include "runtime/core/backend.h"
#include "runtime/io/features.h"
#include "runtime/ops/optimizer.h"
#include "runtime/ops/parameter.h"
#include "runtime/toolkit/toolkit.h"

#include <stdlib.h>
#include <string.h>

#define NO_JANSSON                                                                                 \
  "libtfc was built without checkpoints; install libjansson-dev and zlib1g-dev, and build it "     \
  "again"

/* A tensor, or memory of the program's. */
struct item {
  struct stored_tensor stored;
  tfc_tensor *tensor;
  void *memory;
  bool holds_settings;
};

struct tfc_checkpoint {
  struct item *items;
  size_t count;
  struct architecture architecture;
};

tfc_checkpoint *tfc_checkpoint_new_at(const tfc_site *site) {
  context cx = CONTEXT(site);
  return allocate_record(&cx, sizeof(tfc_checkpoint));
}

void tfc_checkpoint_free(tfc_checkpoint *checkpoint) {
  if (!checkpoint)
    return;
  for (size_t i = 0; i < checkpoint->count; i++)
    tensor_unref(checkpoint->items[i].tensor);
  free(checkpoint->items);
  architecture_free(&checkpoint->architecture);
  free(checkpoint);
}

static void add_item(context *cx, tfc_checkpoint *checkpoint, struct item item) {
  if (cx->status != TFC_OK || !need(cx, item.stored.name, "a name"))
    return;
  for (size_t i = 0; i < checkpoint->count; i++)
    if (!strcmp(checkpoint->items[i].stored.name, item.stored.name))
      fail(cx, TFC_ERROR_ARGUMENT, "%.200s is listed already; give each its own name",
           item.stored.name);
  struct item *grown = cx->status == TFC_OK
                           ? realloc(checkpoint->items, (checkpoint->count + 1) * sizeof item)
                           : NULL;
  if (!grown) {
    fail(cx, TFC_ERROR_OUT_OF_MEMORY, "out of memory for the list");
    return;
  }
  tensor_ref(item.tensor);
  checkpoint->items = grown;
  grown[checkpoint->count++] = item;
}

static struct item tensor_item(const char *name, tfc_tensor *x) {
  struct item item = {
      {name, STORED_F32, x->shape.rank, {0}, NULL, shape_count(&x->shape) * sizeof(float)},
      x,
      NULL,
      false};
  memcpy(item.stored.shape, x->shape.dims, x->shape.rank * sizeof(int64_t));
  return item;
}

static struct item memory_item(const char *name, enum stored_type type, void *memory,
                               size_t count) {
  return (struct item){{name, type, 1, {(int64_t)count}, NULL, count * 8}, NULL, memory, false};
}

tfc_status tfc_checkpoint_add_parameters_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                            tfc_tensor *const *parameters, size_t count) {
  context cx = CONTEXT(site);
  if (need(&cx, checkpoint, "the checkpoint") && begin_optimizing(&cx, parameters, count))
    for (size_t i = 0; i < count; i++)
      add_item(&cx, checkpoint, tensor_item(parameters[i]->name, parameters[i]));
  return context_end(&cx);
}

tfc_status tfc_checkpoint_add_optimizer_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                           const char *name, tfc_optimizer *optimizer) {
  context cx = CONTEXT(site);
  if (!need(&cx, checkpoint, "the checkpoint") || !need(&cx, name, "the name") ||
      !need(&cx, optimizer, "the optimizer"))
    return context_end(&cx);
  /* The method is in the name, so that another's settings are not taken. */
  struct item item = memory_item(lasting_name(&cx, name, optimizer->method->name), STORED_F64,
                                 &optimizer->settings, sizeof(settings) / sizeof(double));
  item.holds_settings = true;
  add_item(&cx, checkpoint, item);
  for (slot *at = optimizer->slots; at < optimizer->slots + optimizer->count; at++) {
    const char *stem = lasting_name(&cx, name, name_or_default(at->parameter));
    add_item(&cx, checkpoint,
             memory_item(lasting_name(&cx, stem, "updates"), STORED_I64, &at->updates, 1));
    for (int i = 0; i < optimizer->method->state_count; i++)
      add_item(
          &cx, checkpoint,
          tensor_item(lasting_name(&cx, stem, optimizer->method->states[i].name), at->states[i]));
  }
  return context_end(&cx);
}

static tfc_status add_integers(context *cx, tfc_checkpoint *checkpoint, const char *name,
                               void *values, size_t count) {
  if (need(cx, checkpoint, "the checkpoint") && need(cx, name, "the name") &&
      need(cx, values, "what is to be kept"))
    add_item(cx, checkpoint, memory_item(lasting_name(cx, NULL, name), STORED_I64, values, count));
  return context_end(cx);
}

tfc_status tfc_checkpoint_add_rng_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                     const char *name, tfc_rng *rng) {
  context cx = CONTEXT(site);
  return add_integers(&cx, checkpoint, name, rng ? &rng->state : NULL, 1);
}

tfc_status tfc_checkpoint_add_integers_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                          const char *name, int64_t *values, size_t count) {
  context cx = CONTEXT(site);
  return add_integers(&cx, checkpoint, name, values, count);
}

tfc_status tfc_checkpoint_set_model_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                       tfc_model_fn *model, void *state, tfc_tensor *example) {
  context cx = CONTEXT(site);
  if (!need(&cx, checkpoint, "the checkpoint") || !need(&cx, (void *)model, "the model") ||
      !need_tensor(&cx, example) || (example->dtype != TFC_INT32 && !need_float(&cx, example)))
    return context_end(&cx);
  tfc_tensor *input =
      example->shape.rank > 1
          ? op_detach(&cx, example)
          : fail(&cx, TFC_ERROR_SHAPE, "shape %s is not [batch, ...]", SHAPE_TEXT(example->shape));
  if (!input)
    return context_end(&cx);
  /* Only then are the ops of other threads recorded too. */
  input->needs_grad = input->dtype != TFC_INT32;
  bool was_enabled = tfc_enable_grad(true);
  tfc_pool_begin();
  autograd_trace_from(input);
  tfc_tensor *output = model(state, tensor_hand_over(input));
  autograd_trace_from(NULL);
  if (need(&cx, output, "the model's output"))
    architecture_read(&cx, &checkpoint->architecture, input, output);
  tfc_pool_end();
  tfc_enable_grad(was_enabled);
  return context_end(&cx);
}

tfc_status tfc_checkpoint_save_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                  const char *path) {
  context cx = CONTEXT(site);
  char error[CHECKPOINT_ERROR_BYTES] = NO_JANSSON;
  if (!need(&cx, checkpoint, "the checkpoint") || !need(&cx, path, "the path"))
    return context_end(&cx);
  const struct architecture *architecture = &checkpoint->architecture;
  struct checkpoint_file file = {.model = architecture->model};
  size_t total = checkpoint->count + architecture->constant_count;
  file.tensors = allocate_record(&cx, (total + 1) * sizeof *file.tensors);
  for (; file.tensors && file.count < checkpoint->count && cx.status == TFC_OK; file.count++) {
    const struct item *item = &checkpoint->items[file.count];
    void *copy = item->tensor ? allocate_record(&cx, item->stored.bytes + 1) : item->memory;
    if (item->tensor && copy)
      copy_values(&cx, item->tensor, copy);
    file.tensors[file.count] = item->stored;
    file.tensors[file.count].data = copy;
  }
  size_t listed = file.count;
  for (; file.tensors && cx.status == TFC_OK && file.count < total; file.count++)
    file.tensors[file.count] = architecture->constants[file.count - listed];
  if (cx.status == TFC_OK && !(HAS_JANSSON && checkpoint_file_write(&file, path, error)))
    fail(&cx, TFC_ERROR_FILE, "%s", error);
  for (size_t i = 0; i < listed; i++)
    if (checkpoint->items[i].tensor)
      free((void *)file.tensors[i].data);
  free(file.tensors);
  return context_end(&cx);
}

static tfc_shape shape_of_stored(const struct stored_tensor *stored) {
  tfc_shape shape = {stored->rank, {0}};
  memcpy(shape.dims, stored->shape, sizeof shape.dims);
  return shape;
}

static void check_match(context *cx, const struct item *item, const struct stored_tensor *found,
                        const char *path) {
  tfc_shape wanted = shape_of_stored(&item->stored), held = found ? shape_of_stored(found) : wanted;
  settings given;
  if (!found || found->type != item->stored.type) {
    fail(cx, TFC_ERROR_FILE,
         "%.300s has no %.200s%s; load it into the model and the optimizer that saved it", path,
         item->stored.name, found ? " of the right type" : "");
  } else if (!shape_equal(&wanted, &held)) {
    fail(cx, TFC_ERROR_SHAPE,
         "%.200s is %s in %.300s, and %s here; use the model and the data that saved it",
         item->stored.name, SHAPE_TEXT(held), path, SHAPE_TEXT(wanted));
  } else if (item->holds_settings) {
    memcpy(&given, found->data, sizeof given);
    need_valid_settings(cx, &given);
  }
}

static void restore(context *cx, const struct item *item, const struct stored_tensor *found) {
  if (!item->tensor) {
    memcpy(item->memory, found->data, found->bytes);
    return;
  }
  cx->device = item->tensor->storage->device;
  cx->phase = TFC_PHASE_INPUT;
  tfc_tensor *value = launch(cx, &(op_request){.op = OP_import, .attributes.source = found->data},
                             TFC_FLOAT32, &item->tensor->shape);
  launch_update(cx, &(op_request){.op = OP_assign, .inputs = {item->tensor, value}},
                &(state_output){item->tensor, 0}, 1);
  context_end(cx);
}

tfc_status tfc_checkpoint_load_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                  const char *path) {
  context cx = CONTEXT(site);
  char error[CHECKPOINT_ERROR_BYTES] = NO_JANSSON;
  struct checkpoint_file file;
  if (!need(&cx, checkpoint, "the checkpoint") || !need(&cx, path, "the path"))
    return context_end(&cx);
  if (HAS_JANSSON && checkpoint_file_read(&file, path, error)) {
    const struct item *items = checkpoint->items;
    for (size_t i = 0; i < checkpoint->count && cx.status == TFC_OK; i++)
      check_match(&cx, &items[i], checkpoint_file_find(&file, items[i].stored.name), path);
    for (size_t i = 0; i < checkpoint->count && cx.status == TFC_OK; i++)
      restore(&cx, &items[i], checkpoint_file_find(&file, items[i].stored.name));
    checkpoint_file_free(&file);
  } else {
    fail(&cx, TFC_ERROR_FILE, "%s", error);
  }
  return context_end(&cx);
}
