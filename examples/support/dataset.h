/* Labelled images from a folder of four IDX files. */
#ifndef EXAMPLES_SUPPORT_DATASET_H
#define EXAMPLES_SUPPORT_DATASET_H

#include "examples/support/idx.h"

#include <tfc.h>

#define DEFAULT_DATA_FOLDER "/usr/share/datasets/fashion-mnist"

typedef struct split {
  idx_array images, labels;
  int64_t count;
} split;

typedef struct dataset {
  split train, test;
  int64_t height, width, channels, image_size, classes;
  float pixel_scale; /* brings pixels into 0..1, or -1..1 if some are negative */
} dataset;

/* Dies with the cause and a remedy if the files are missing, damaged or do not match. */
dataset dataset_load(const char *folder);
void dataset_free(dataset *data);

/* Examples in the program's own memory. */
typedef struct batch {
  int64_t count;
  float *pixels; /* [count, height, width, channels] */
  int32_t *labels;
} batch;

batch batch_new(const dataset *data, int64_t count);
void batch_free(batch *examples);
/* Takes the examples from `first` onwards, in the order of the files. */
void batch_fill_in_order(batch *examples, const dataset *data, const split *from, int64_t first);

/* Deals out the training examples, in a new order in each epoch. */
typedef struct shuffler {
  int64_t *order;
  int64_t dealt;
} shuffler;

shuffler shuffler_new(const dataset *data);
/* For one that has been read from a file. */
bool shuffler_is_valid(const shuffler *deck, const dataset *data);
void shuffler_free(shuffler *deck);
void batch_fill_shuffled(batch *examples, const dataset *data, shuffler *deck, tfc_rng *rng);

#endif
