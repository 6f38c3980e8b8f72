#include "examples/support/dataset.h"

#include "examples/support/cli.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_CLASSES 65536

typedef struct file_path {
  char text[PATH_MAX + NAME_MAX + 2];
} file_path;

/* The words in the names of a split's files. */
typedef struct split_names {
  const char *usual, *alternative;
} split_names;

static const char *folder_remedy(const char *folder) {
  return strcmp(folder, DEFAULT_DATA_FOLDER) == 0
             ? "run `apt-get install dataset-fashion-mnist`, or pass --data DIR"
             : "--data takes a folder with train and t10k (or test) images and labels, named like "
               "train-images-idx3-ubyte.gz";
}

/* Leaves out checksums and unfinished downloads, such as train-images-idx3-ubyte.gz.part. */
static bool name_matches(const char *name, split_names names, const char *content) {
  const char *format = strcasestr(name, "idx");
  const char *extension = format ? strchr(format, '.') : NULL;
  return name[0] != '.' && format && (!extension || strcasecmp(extension, ".gz") == 0) &&
         strcasestr(name, content) &&
         (strcasestr(name, names.usual) || strcasestr(name, names.alternative));
}

static bool is_gzipped_name(const char *name, const char *plain) {
  size_t length = strlen(plain);
  return strncmp(name, plain, length) == 0 && strcasecmp(name + length, ".gz") == 0;
}

/* Names vary between data sets and mirrors, so they are matched by their words. */
static file_path find_file(const char *folder, split_names names, const char *content) {
  DIR *listing = opendir(folder);
  if (!listing)
    die(EXIT_BAD_INPUT, "cannot open the folder %s: %s; %s", folder, strerror(errno),
        folder_remedy(folder));
  file_path found = {""}, other;
  for (const struct dirent *entry; (entry = readdir(listing));) {
    struct stat status;
    snprintf(other.text, sizeof other.text, "%s/%s", folder, entry->d_name);
    if (!name_matches(entry->d_name, names, content) || stat(other.text, &status) != 0 ||
        !S_ISREG(status.st_mode) || is_gzipped_name(other.text, found.text))
      continue;
    if (found.text[0] && !is_gzipped_name(found.text, other.text))
      die(EXIT_BAD_INPUT, "both %s and %s look like the %s %s; keep one data set in a folder",
          found.text, other.text, names.usual, content);
    found = other;
  }
  closedir(listing);
  if (!found.text[0])
    die(EXIT_BAD_INPUT, "%s has no IDX file of %s %s; %s", folder, names.usual, content,
        folder_remedy(folder));
  return found;
}

static idx_array read_file(const char *path) {
  idx_array array;
  idx_problem problem;
  if (!idx_read(path, &array, &problem))
    die(EXIT_BAD_INPUT, "%s %s", path, problem.text);
  return array;
}

static int64_t count_classes(const idx_array *labels, const char *path) {
  int64_t classes = 0;
  for (int64_t i = 0; i < labels->count; i++) {
    double label = idx_value(labels, i);
    if (!(label >= 0 && label < MAX_CLASSES && label == floor(label)))
      die(EXIT_BAD_INPUT,
          "%s has the label %g at position %" PRId64 "; number the classes from 0 to at most %d",
          path, label, i, MAX_CLASSES - 1);
    if (classes <= (int64_t)label)
      classes = (int64_t)label + 1;
  }
  return classes;
}

static split load_split(const char *folder, split_names names, int64_t *classes) {
  file_path images = find_file(folder, names, "images"),
            labels = find_file(folder, names, "labels");
  split loaded = {.images = read_file(images.text)};
  loaded.labels = read_file(labels.text);
  loaded.count = loaded.images.dims[0];
  if (loaded.images.rank < 2)
    die(EXIT_BAD_INPUT, "%s has one dimension, so it holds no images; are the files swapped?",
        images.text);
  if (loaded.labels.count != loaded.labels.dims[0])
    die(EXIT_BAD_INPUT, "%s has several values per example; labels are one class number each",
        labels.text);
  if (loaded.labels.count != loaded.count)
    die(EXIT_BAD_INPUT,
        "%s has %" PRId64 " images, but %s has %" PRId64 " labels; use files of one data set",
        images.text, loaded.count, labels.text, loaded.labels.count);
  *classes = count_classes(&loaded.labels, labels.text);
  return loaded;
}

static int64_t dim_or_one(const idx_array *array, int axis) {
  return axis < array->rank ? array->dims[axis] : 1;
}

static float pixel_scale(const idx_array *images) {
  if (images->type == IDX_UINT8)
    return 1.f / 255;
  double largest = 0;
  for (int64_t i = 0; i < images->count; i++) {
    double size = fabs(idx_value(images, i));
    if (isfinite(size) && size > largest)
      largest = size;
  }
  return largest > 1 ? (float)(1 / largest) : 1;
}

dataset dataset_load(const char *folder) {
  dataset data = {0};
  int64_t test_classes;
  data.train = load_split(folder, (split_names){"train", "train"}, &data.classes);
  data.test = load_split(folder, (split_names){"t10k", "test"}, &test_classes);
  const idx_array *train = &data.train.images, *test = &data.test.images;
  data.height = dim_or_one(train, 1);
  data.width = dim_or_one(train, 2);
  data.channels = dim_or_one(train, 3);
  if (dim_or_one(test, 1) != data.height || dim_or_one(test, 2) != data.width ||
      dim_or_one(test, 3) != data.channels)
    die(EXIT_BAD_INPUT,
        "in %s the training images are %" PRId64 "x%" PRId64 "x%" PRId64
        ", but the test images are %" PRId64 "x%" PRId64 "x%" PRId64 "; use files of one data set",
        folder, data.height, data.width, data.channels, dim_or_one(test, 1), dim_or_one(test, 2),
        dim_or_one(test, 3));
  if (data.classes < test_classes)
    data.classes = test_classes;
  data.image_size = data.height * data.width * data.channels;
  data.pixel_scale = pixel_scale(train);
  return data;
}

void dataset_free(dataset *data) {
  free(data->train.images.bytes);
  free(data->train.labels.bytes);
  free(data->test.images.bytes);
  free(data->test.labels.bytes);
}

batch batch_new(const dataset *data, int64_t count) {
  return (batch){count, must_allocate(count, data->image_size * sizeof(float)),
                 must_allocate(count, sizeof(int32_t))};
}

void batch_free(batch *examples) {
  free(examples->pixels);
  free(examples->labels);
}

static void scale_bytes(float *restrict pixels, const unsigned char *restrict bytes, int64_t count,
                        float scale) {
  enum { GROUP = 16 }; /* at -O2, only a loop of known length is vectorised */
  int64_t done = 0;
  for (; done + GROUP <= count; done += GROUP)
    for (int i = 0; i < GROUP; i++)
      pixels[done + i] = (float)bytes[done + i] * scale;
  for (; done < count; done++)
    pixels[done] = (float)bytes[done] * scale;
}

static void place_example(batch *examples, int64_t place, const dataset *data, const split *from,
                          int64_t index) {
  int64_t size = data->image_size;
  float *pixels = examples->pixels + place * size;
  if (from->images.type == IDX_UINT8)
    scale_bytes(pixels, from->images.bytes + index * size, size, data->pixel_scale);
  else
    for (int64_t i = 0; i < size; i++)
      pixels[i] = (float)(idx_value(&from->images, index * size + i) * data->pixel_scale);
  examples->labels[place] = (int32_t)idx_value(&from->labels, index);
}

void batch_fill_in_order(batch *examples, const dataset *data, const split *from, int64_t first) {
  for (int64_t place = 0; place < examples->count; place++)
    place_example(examples, place, data, from, first + place);
}

shuffler shuffler_new(const dataset *data) {
  shuffler deck = {.order = must_allocate(data->train.count, sizeof *deck.order)};
  for (int64_t i = 0; i < data->train.count; i++)
    deck.order[i] = i;
  return deck;
}

bool shuffler_is_valid(const shuffler *deck, const dataset *data) {
  for (int64_t i = 0; i < data->train.count; i++)
    if (deck->order[i] < 0 || deck->order[i] >= data->train.count)
      return false;
  return deck->dealt >= 0 && deck->dealt < INT64_MAX / 2;
}

void shuffler_free(shuffler *deck) {
  free(deck->order);
}

/* A Fisher-Yates shuffle, one swap per example dealt. */
void batch_fill_shuffled(batch *examples, const dataset *data, shuffler *deck, tfc_rng *rng) {
  for (int64_t place = 0; place < examples->count; place++) {
    int64_t next = deck->dealt++ % data->train.count;
    int64_t picked = next + (int64_t)(tfc_rng_next(rng) % (uint64_t)(data->train.count - next));
    int64_t index = deck->order[picked];
    deck->order[picked] = deck->order[next];
    deck->order[next] = index;
    place_example(examples, place, data, &data->train, index);
  }
}
