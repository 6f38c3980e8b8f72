#include "runtime/toolkit/toolkit.h"

#include <png.h>
#include <stdlib.h>

void *png_encode(const uint8_t *pixels, int64_t height, int64_t width, int64_t channels,
                 size_t *size) {
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)width,
                     .height = (png_uint_32)height,
                     .format = channels == 1   ? PNG_FORMAT_GRAY
                               : channels == 3 ? PNG_FORMAT_RGB
                                               : PNG_FORMAT_RGBA};
  png_alloc_size_t room = PNG_IMAGE_PNG_SIZE_MAX(image);
  void *file = malloc(room);
  if (file && png_image_write_to_memory(&image, file, &room, 0, pixels, 0, NULL)) {
    *size = room;
    return file;
  }
  free(file);
  return NULL;
}
