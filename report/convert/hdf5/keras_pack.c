/* A .keras file is a zip of JSON and HDF5. Both are made in memory. */
#include "report/convert/model.h"

#include <hdf5.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

static bool write_dataset(hid_t file, const char *layer_key, int index,
                          const struct weights *weights) {
  char path[64];
  hsize_t sizes[MODEL_MAX_RANK];
  for (int axis = 0; axis < weights->shape.rank; axis++)
    sizes[axis] = weights->shape.sizes[axis];
  snprintf(path, sizeof path, "layers/%s/vars/%d", layer_key, index);
  hid_t links = H5Pcreate(H5P_LINK_CREATE),
        space = H5Screate_simple(weights->shape.rank, sizes, NULL);
  H5Pset_create_intermediate_group(links, 1);
  hid_t set = H5Dcreate2(file, path, H5T_IEEE_F32LE, space, links, H5P_DEFAULT, H5P_DEFAULT);
  bool is_written =
      H5Dwrite(set, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, weights->values) >= 0;
  H5Dclose(set), H5Sclose(space), H5Pclose(links);
  return is_written;
}

/* Keras files a layer's weights under its class and a count, and not under its name. */
static void *weights_image(const struct layer *const *layers, size_t count, size_t *size) {
  static const char *const classes[LAYER_KINDS] = {[LAYER_DENSE] = "dense",
                                                   [LAYER_CONV] = "conv2d",
                                                   [LAYER_EMBEDDING] = "embedding",
                                                   [LAYER_NORM] = "layer_normalization"};
  int counts[LAYER_KINDS] = {0};
  H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
  hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_core(access, 1 << 20, false);
  hid_t file = H5Fcreate("/dev/null/weights", H5F_ACC_TRUNC, H5P_DEFAULT, access);
  bool is_written = file >= 0;
  for (size_t i = 0; i < count; i++) {
    const struct layer *layer = layers[i];
    char key[32];
    int earlier = counts[layer->kind]++;
    snprintf(key, sizeof key, "%s%s%.0d", classes[layer->kind], earlier ? "_" : "", earlier);
    is_written &= write_dataset(file, key, 0, &layer->kernel) &&
                  (!layer->bias.values || write_dataset(file, key, 1, &layer->bias));
  }
  ssize_t bytes =
      is_written && H5Fflush(file, H5F_SCOPE_GLOBAL) >= 0 ? H5Fget_file_image(file, NULL, 0) : 0;
  void *image = bytes > 0 ? malloc(*size = bytes) : NULL;
  if (image)
    H5Fget_file_image(file, image, bytes);
  H5Fclose(file), H5Pclose(access);
  return image;
}

static bool add_member(zip_t *archive, const char *name, const void *bytes, size_t size) {
  zip_source_t *source = zip_source_buffer(archive, bytes, size, 0);
  zip_int64_t index = source ? zip_file_add(archive, name, source, 0) : -1;
  if (index < 0)
    zip_source_free(source);
  return index >= 0 && !zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
}

static bool copy_out(zip_source_t *source, FILE *out) {
  char block[1 << 16];
  zip_int64_t got = zip_source_open(source) ? -1 : 1;
  while (got > 0 && (got = zip_source_read(source, block, sizeof block)) > 0)
    fwrite(block, 1, got, out);
  zip_source_close(source);
  return got == 0;
}

__attribute__((visibility("default"))) keras_packer tfc_keras_pack_2;

const char *tfc_keras_pack_2(FILE *out, const struct layer *const *layers, size_t count,
                             const char *config) {
  static const char metadata[] = "{\"keras_version\": \"3.0.0\"}";
  size_t size = 0;
  void *image = weights_image(layers, count, &size);
  if (!image)
    return "HDF5 could not hold the weights";
  zip_source_t *memory = zip_source_buffer_create(NULL, 0, 0, NULL);
  zip_t *archive = memory ? zip_open_from_source(memory, ZIP_TRUNCATE, NULL) : NULL;
  if (archive)
    zip_source_keep(memory);
  bool is_closed = archive && add_member(archive, "metadata.json", metadata, strlen(metadata)) &&
                   add_member(archive, "config.json", config, strlen(config)) &&
                   add_member(archive, "model.weights.h5", image, size) && !zip_close(archive);
  if (archive && !is_closed)
    zip_discard(archive);
  bool is_copied = is_closed && copy_out(memory, out);
  zip_source_free(memory);
  free(image);
  return is_copied ? NULL : "libzip could not pack it";
}
