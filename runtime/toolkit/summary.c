/* The writer, and the summaries that are one event each. */
#include "runtime/toolkit/summary.h"

#include "runtime/io/new_file.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_IMAGES 64
#define MAX_IMAGE_SIDE 16384
#define MAX_SAMPLES (1 << 28)
#define MAX_CHANNELS 64

/* TensorBoard gives up on a whole file at a string that is not UTF-8. */
static bool is_utf8(const char *text) {
  for (const unsigned char *at = (const unsigned char *)text; *at;) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    int more = (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0);
    if ((*at >= 0x80 && !more) || *at >= 0xf8)
      return false;
    uint32_t character = *at++ & (more ? 0x3f >> more : 0x7f);
    for (int i = 0; i < more; i++, at++) {
      if (*at >> 6 != 2)
        return false;
      character = character << 6 | (*at & 0x3f);
    }
    if (character < least[more] || character > 0x10ffff || character >> 11 == 0x1b)
      return false;
  }
  return true;
}

bool summary_need_text(context *cx, const char *text, const char *what) {
  if (!text)
    fail_on_null(cx, what);
  else if (!is_utf8(text))
    fail(cx, TFC_ERROR_ARGUMENT, "%s is not UTF-8", what);
  return text && cx->status == TFC_OK;
}

bool summary_begin(context *cx, const tfc_summary *writer, const char *tag) {
  return need(cx, writer, "the writer") && summary_need_text(cx, tag, "the tag");
}

struct event_target summary_place(const tfc_summary *writer, int64_t step) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (struct event_target){writer->file, (double)now.tv_sec + (double)now.tv_nsec / 1e9, step};
}

tfc_status summary_end(context *cx, const tfc_summary *writer) {
  if (writer && (fflush(writer->file) || ferror(writer->file)))
    fail(cx, TFC_ERROR_FILE, "cannot write in %.300s: %s; make room, and open a new writer",
         writer->folder, strerror(errno));
  return context_end(cx);
}

tfc_summary *tfc_summary_open_at(const tfc_site *site, const char *folder) {
  static atomic_uint serial;
  context cx = CONTEXT(site);
  char path[PATH_MAX + 128];
  if (!HAS_PROTOBUF)
    return fail(&cx, TFC_ERROR_FILE,
                "libtfc was built without summaries; install libprotobuf-c-dev and "
                "protobuf-c-compiler, and build it again");
  if (!folder)
    return fail_on_null(&cx, "the folder");
  tfc_summary *writer = allocate_record(&cx, sizeof *writer + strlen(folder) + 1);
  if (!writer)
    return NULL;
  memcpy(writer->folder, folder, strlen(folder));
  snprintf(path, sizeof path, "%s/events.out.tfevents.%lld.tfc.%d.%u", folder,
           (long long)time(NULL), (int)getpid(), serial++);
  if (!make_folders(folder) || !(writer->file = fopen(path, "wxe"))) {
    fail(&cx, TFC_ERROR_FILE, "cannot write in %.300s: %s; name a folder that you can write",
         folder, strerror(errno));
    free(writer);
    return NULL;
  }
  if (HAS_PROTOBUF)
    event_write_version(summary_place(writer, 0));
  summary_end(&cx, writer);
  return writer;
}

void tfc_summary_close(tfc_summary *writer) {
  if (writer)
    fclose(writer->file);
  free(writer);
}

tfc_status tfc_summary_scalar_at(const tfc_site *site, tfc_summary *writer, const char *tag,
                                 int64_t step, double value) {
  context cx = CONTEXT(site);
  if (summary_begin(&cx, writer, tag) && HAS_PROTOBUF)
    event_write_scalar(summary_place(writer, step), tag, value);
  return summary_end(&cx, writer);
}

tfc_status tfc_summary_text_at(const tfc_site *site, tfc_summary *writer, const char *tag,
                               int64_t step, const char *text) {
  context cx = CONTEXT(site);
  if (summary_begin(&cx, writer, tag) && summary_need_text(&cx, text, "the text") && HAS_PROTOBUF)
    event_write_text(summary_place(writer, step), tag, text);
  return summary_end(&cx, writer);
}

static double double_at(const void *numbers, size_t position) {
  return ((const double *)numbers)[position];
}

tfc_status tfc_summary_histogram_at(const tfc_site *site, tfc_summary *writer, const char *tag,
                                    int64_t step, tfc_tensor *x) {
  context cx = CONTEXT(site);
  double *values = summary_begin(&cx, writer, tag) ? values_of(&cx, x) : NULL;
  if (values && HAS_PROTOBUF)
    event_write_histogram(summary_place(writer, step), tag, values, shape_count(&x->shape),
                          double_at);
  free(values);
  return summary_end(&cx, writer);
}

/* NaN becomes 0. */
static long quantise(double value, double low, double scale) {
  return isnan(value) ? 0 : lround(fmin(fmax(value, low), 1) * scale);
}

static void write_image(context *cx, struct event_target target, const char *tag,
                        const double *values, const int64_t dims[3]) {
  size_t count = dims[0] * dims[1] * dims[2];
  uint8_t *pixels = allocate_record(cx, count);
  struct event_media png = {NULL, 0, dims[0], dims[1], (int)dims[2]};
  for (size_t i = 0; pixels && i < count; i++)
    pixels[i] = (uint8_t)quantise(values[i], 0, UINT8_MAX);
  if (HAS_PNG && pixels)
    png.bytes = png_encode(pixels, dims[0], dims[1], dims[2], &png.size);
  if (!png.bytes)
    fail(cx, HAS_PNG ? TFC_ERROR_OUT_OF_MEMORY : TFC_ERROR_FILE,
         HAS_PNG ? "out of memory for the image"
                 : "libtfc was built without images; install libpng-dev, and build it again");
  else if (HAS_PROTOBUF)
    event_write_image(target, tag, png);
  free((void *)png.bytes);
  free(pixels);
}

static bool need_images(context *cx, const tfc_shape *shape) {
  const int64_t *dims = shape->dims + (shape->rank == 4);
  return ((shape->rank == 3 || (shape->rank == 4 && shape->dims[0] <= MAX_IMAGES)) && dims[0] &&
          dims[1] && dims[0] <= MAX_IMAGE_SIDE && dims[1] <= MAX_IMAGE_SIDE &&
          (dims[2] == 1 || dims[2] == 3 || dims[2] == 4)) ||
         fail(cx, TFC_ERROR_SHAPE,
              "shape %s is not [height, width, channels] with sides of 1 to %d and 1, 3 or 4 "
              "channels, or a batch of up to %d of them",
              SHAPE_TEXT(*shape), MAX_IMAGE_SIDE, MAX_IMAGES);
}

tfc_status tfc_summary_image_at(const tfc_site *site, tfc_summary *writer, const char *tag,
                                int64_t step, tfc_tensor *x) {
  context cx = CONTEXT(site);
  if (!summary_begin(&cx, writer, tag) || !need_tensor(&cx, x) || !need_images(&cx, &x->shape))
    return context_end(&cx);
  bool is_batch = x->shape.rank == 4;
  const int64_t *dims = x->shape.dims + is_batch;
  size_t room = strlen(tag) + 8;
  char *numbered = allocate_record(&cx, room);
  double *values = numbered ? values_of(&cx, x) : NULL;
  for (int i = 0; values && i < (is_batch ? x->shape.dims[0] : 1); i++) {
    snprintf(numbered, room, "%s/%d", tag, i);
    write_image(&cx, summary_place(writer, step), is_batch ? numbered : tag,
                values + i * dims[0] * dims[1] * dims[2], dims);
  }
  free(values);
  free(numbered);
  return summary_end(&cx, writer);
}

struct wave {
  char riff[4];
  uint32_t rest_bytes;
  char wave_and_format[8];
  uint32_t format_bytes;
  uint16_t encoding, channels;
  uint32_t frames_per_second, bytes_per_second;
  uint16_t frame_bytes, sample_bits;
  char data[4];
  uint32_t sample_bytes;
  int16_t samples[];
};

static void write_audio(context *cx, struct event_target target, const char *tag, tfc_tensor *x,
                        int rate) {
  int64_t count = shape_count(&x->shape), channels = x->shape.rank == 2 ? x->shape.dims[1] : 1;
  if (!x->shape.rank || x->shape.rank > 2 || channels < 1 || channels > MAX_CHANNELS ||
      count > MAX_SAMPLES || rate < 1 || rate > 1000000) {
    fail(cx, TFC_ERROR_ARGUMENT,
         "needs [frames] or [frames, channels], with up to %d channels, 2^28 samples and a million "
         "frames a second, but got %s at %d",
         MAX_CHANNELS, SHAPE_TEXT(x->shape), rate);
    return;
  }
  uint32_t bytes = 2 * count, frame = 2 * channels;
  double *values = values_of(cx, x);
  struct wave *wave = values ? allocate_record(cx, sizeof *wave + bytes) : NULL;
  if (wave) {
    *wave = (struct wave){"RIFF",     sizeof *wave - 8 + bytes,
                          "WAVEfmt ", 16,
                          1,          channels,
                          rate,       rate * frame,
                          frame,      16,
                          "data",     bytes};
    for (int64_t i = 0; i < count; i++)
      wave->samples[i] = (int16_t)quantise(values[i], -1, INT16_MAX);
    if (HAS_PROTOBUF)
      event_write_audio(
          target, tag,
          (struct event_media){wave, sizeof *wave + bytes, x->shape.dims[0], rate, (int)channels});
  }
  free(wave);
  free(values);
}

tfc_status tfc_summary_audio_at(const tfc_site *site, tfc_summary *writer, const char *tag,
                                int64_t step, tfc_tensor *x, int frames_per_second) {
  context cx = CONTEXT(site);
  if (summary_begin(&cx, writer, tag) && need_tensor(&cx, x))
    write_audio(&cx, summary_place(writer, step), tag, x, frames_per_second);
  return summary_end(&cx, writer);
}
