#include "examples/support/idx.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define FIRST_READ_BYTES (1 << 20)
#define LARGEST_READ_BYTES (1 << 30)
#define REMEDY "; download or copy it again"

__attribute__((format(printf, 2, 3))) static bool refuse(idx_problem *problem, const char *format,
                                                         ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(problem->text, sizeof problem->text, format, arguments);
  va_end(arguments);
  return false;
}

/* 0 for an unknown type. */
static int element_size(int type) {
  static const int sizes[] = {[IDX_UINT8] = 1, [IDX_INT8] = 1,    [IDX_INT16] = 2,
                              [IDX_INT32] = 4, [IDX_FLOAT32] = 4, [IDX_FLOAT64] = 8};
  return type <= IDX_FLOAT64 ? sizes[type] : 0;
}

static uint64_t big_endian(const unsigned char *bytes, int size) {
  uint64_t value = 0;
  for (int i = 0; i < size; i++)
    value = value << 8 | bytes[i];
  return value;
}

static bool stream_is_sound(gzFile file, idx_problem *problem) {
  int code;
  gzerror(file, &code);
  if (code == Z_ERRNO)
    return refuse(problem, "cannot be read: %s", strerror(errno));
  if (code == Z_BUF_ERROR)
    return refuse(problem, "is truncated: its gzip stream ends early" REMEDY);
  return code == Z_OK || refuse(problem, "is corrupt: its gzip stream does not decode" REMEDY);
}

static bool read_header_part(gzFile file, unsigned char part[4], idx_problem *problem) {
  if (gzread(file, part, 4) == 4)
    return true;
  return stream_is_sound(file, problem) && refuse(problem, "is truncated in its header" REMEDY);
}

static bool read_header(gzFile file, idx_array *array, idx_problem *problem) {
  unsigned char part[4];
  if (!read_header_part(file, part, problem))
    return false;
  if (part[0] == 0x1f && part[1] == 0x8b)
    return refuse(problem, "is gzipped twice; run gunzip on it once");
  if (part[0] || part[1] || !element_size(part[2]))
    return refuse(problem,
                  "is not an IDX file: it starts with %02x %02x %02x %02x, where one starts like "
                  "00 00 08 03; unpack it if it is an archive other than gzip",
                  part[0], part[1], part[2], part[3]);
  if (part[3] < 1 || part[3] > IDX_MAX_RANK)
    return refuse(problem, "has %d dimensions; only 1 to %d are read", part[3], IDX_MAX_RANK);
  array->type = part[2];
  array->rank = part[3];
  array->count = 1;
  for (int axis = 0; axis < array->rank; axis++) {
    if (!read_header_part(file, part, problem))
      return false;
    int64_t size = array->dims[axis] = (int64_t)big_endian(part, 4);
    if (size == 0)
      return refuse(problem, "is empty: its dimension %d is 0", axis);
    if (size > IDX_MAX_BYTES / element_size(array->type) / array->count)
      return refuse(problem,
                    "is too large: its header promises over %" PRId64
                    " GiB; use a subset, and check that its dimensions are big-endian",
                    IDX_MAX_BYTES >> 30);
    array->count *= size;
  }
  return true;
}

/* The buffer grows with what was really read, so a header cannot reserve memory by lying. */
static bool read_elements(gzFile file, idx_array *array, idx_problem *problem) {
  int64_t total = array->count * element_size(array->type), done = 0;
  while (done < total) {
    int64_t wanted = done < FIRST_READ_BYTES     ? FIRST_READ_BYTES
                     : done < LARGEST_READ_BYTES ? done
                                                 : LARGEST_READ_BYTES;
    if (wanted > total - done)
      wanted = total - done;
    unsigned char *grown = realloc(array->bytes, done + wanted);
    if (!grown)
      return refuse(problem, "needs %" PRId64 " bytes, which do not fit in memory; use a subset",
                    total);
    array->bytes = grown;
    int got = gzread(file, grown + done, (unsigned)wanted);
    if (got < wanted)
      return stream_is_sound(file, problem) &&
             refuse(problem, "is truncated: it has %" PRId64 " of %" PRId64 " bytes of data" REMEDY,
                    done + got, total);
    done += got;
  }
  /* Reading past the end also makes zlib verify its checksum. */
  if (gzgetc(file) != -1)
    return refuse(problem, "has more than the %" PRId64 " bytes of data in its header" REMEDY,
                  total);
  return stream_is_sound(file, problem);
}

bool idx_read(const char *path, idx_array *array, idx_problem *problem) {
  *array = (idx_array){0};
  gzFile file = gzopen(path, "rbe");
  if (!file)
    return refuse(problem, "cannot be opened: %s", strerror(errno));
  gzbuffer(file, 1 << 17);
  bool whole = read_header(file, array, problem) && read_elements(file, array, problem);
  gzclose(file);
  if (!whole) {
    free(array->bytes);
    array->bytes = NULL;
  }
  return whole;
}

double idx_value(const idx_array *array, int64_t index) {
  int size = element_size(array->type);
  uint64_t bits = big_endian(array->bytes + index * size, size);
  switch (array->type) {
  case IDX_INT8:
    return (int8_t)bits;
  case IDX_INT16:
    return (int16_t)bits;
  case IDX_INT32:
    return (int32_t)bits;
  case IDX_FLOAT32: {
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    return value;
  }
  case IDX_FLOAT64: {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }
  default:
    return (double)bits;
  }
}
