#include "report/cli/cli.h"
#include "report/cli/command.h"
#include "report/convert/keras_config.h"

#include <dlfcn.h>
#include <stdlib.h>

struct place {
  const struct layer *layer;
  size_t depth; /* the longest way to the output */
  size_t visit; /* from 1, in a depth-first walk from the output; 0 if that does not reach it */
};

static void visit(struct place *places, size_t index, size_t *visits) {
  struct place *place = &places[index];
  if (place->visit)
    return;
  place->visit = ++*visits;
  for (size_t i = 0; i < place->layer->input_count; i++)
    visit(places, place->layer->inputs[i], visits);
}

static int compare_places(const void *left, const void *right) {
  const struct place *a = left, *b = right;
  return a->depth != b->depth ? COMPARE(b->depth, a->depth) : COMPARE(a->visit, b->visit);
}

/* The layers that have weights, in the order of Keras's `model.layers`, by which it finds them. */
static size_t list_weighted(const struct model *model, const struct layer **listed) {
  size_t total = model->layers.count, visits = 0, count = 0;
  struct place *places = allocate(total * sizeof *places);
  for (size_t i = 0; i < total; i++)
    places[i].layer = &model->layers.items[i];
  visit(places, total - 1, &visits);
  for (size_t i = total; i-- > 0;)
    for (size_t input = 0; places[i].visit && input < places[i].layer->input_count; input++) {
      struct place *earlier = &places[places[i].layer->inputs[input]];
      if (earlier->depth <= places[i].depth)
        earlier->depth = places[i].depth + 1;
    }
  qsort(places, total, sizeof *places, compare_places);
  for (size_t i = 0; i < total; i++)
    if (places[i].visit && places[i].layer->input_count && places[i].layer->kernel.values)
      listed[count++] = places[i].layer;
  free(places);
  return count;
}

bool write_keras(FILE *out, const struct model *model) {
  char path[PATH_MAX], *config = NULL;
  size_t size;
  bool is_built = command_find_library(path, "libtfckeras.so");
  void *library = is_built ? dlopen(path, RTLD_NOW) : NULL;
  keras_packer *pack = library ? (keras_packer *)dlsym(library, KERAS_PACK_NAME) : NULL;
  if (!pack)
    return !cli_error("cannot write Keras models (%s); install libhdf5-dev, libzip-dev and "
                      "pkg-config, and build tfc again",
                      is_built ? dlerror() : "there is no libtfckeras.so beside tfc");
  FILE *text = open_memstream(&config, &size);
  struct json json = {.out = text, .is_compact = true};
  if (text && model_is_chain(model))
    write_sequential(&json, NULL, model, true);
  else if (text)
    write_functional(&json, model);
  const struct layer **layers =
      (const struct layer **)allocate(model->layers.count * sizeof(void *));
  size_t count = list_weighted(model, layers);
  const char *fault = text && !fclose(text) ? pack(out, layers, count, config) : "out of memory";
  free((void *)layers);
  free(config);
  return !fault || !cli_error("cannot make the Keras file: %s", fault);
}
