/* The projector reads plain files, which projector_config.pbtxt lists, one on each line here. */
#include "runtime/io/new_file.h"
#include "runtime/toolkit/summary.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define CONFIG_FILE "projector_config.pbtxt"

static bool open_in(context *cx, struct new_file *file, const tfc_summary *writer, const char *stem,
                    const char *ending) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s%s", writer->folder, stem, ending);
  bool is_open = new_file_open(file, path, 0666);
  if (!is_open)
    fail(cx, TFC_ERROR_FILE, "cannot write %.300s: %s", path, strerror(errno));
  return is_open;
}

static bool close_file(context *cx, struct new_file *file) {
  return new_file_close(file, false) ||
         fail(cx, TFC_ERROR_FILE, "cannot write %.300s: %s", file->path, strerror(errno));
}

static bool write_vectors(context *cx, const tfc_summary *writer, const char *stem, tfc_tensor *x) {
  struct new_file file;
  double *values = values_of(cx, x);
  bool is_open = values && open_in(cx, &file, writer, stem, ".bytes");
  for (int64_t i = 0, count = shape_count(&x->shape); is_open && i < count; i++)
    fwrite(&(float){(float)values[i]}, sizeof(float), 1, file.stream);
  free(values);
  return is_open && close_file(cx, &file);
}

/* A tab would start a column, and a blank line is skipped. */
static bool write_labels(context *cx, const tfc_summary *writer, const char *stem,
                         const char *const *labels, int64_t count) {
  struct new_file file;
  for (int64_t i = 0; i < count; i++)
    if (!summary_need_text(cx, labels[i], "a label"))
      return false;
  if (!open_in(cx, &file, writer, stem, ".tsv"))
    return false;
  for (int64_t i = 0; i < count; i++) {
    for (const char *at = labels[i]; *at; at++)
      putc((unsigned char)*at < ' ' ? ' ' : *at, file.stream);
    fputs(labels[i][strspn(labels[i], " \t\r\n")] ? "\n" : "(blank)\n", file.stream);
  }
  return close_file(cx, &file);
}

static void list_embedding(context *cx, const tfc_summary *writer, const char *tag,
                           const char *stem, const tfc_shape *shape, bool has_labels) {
  struct new_file file;
  char own[64], *line = NULL;
  if (!open_in(cx, &file, writer, CONFIG_FILE, ""))
    return;
  snprintf(own, sizeof own, "tensor_path: \"%s.bytes\"", stem);
  FILE *old = fopen(file.path, "re");
  for (size_t capacity = 0; old && getline(&line, &capacity, old) > 0;)
    if (!strstr(line, own))
      fputs(line, file.stream);
  free(line);
  if (old)
    fclose(old);
  fprintf(file.stream, "embeddings { %s tensor_shape: %" PRId64 " tensor_shape: %" PRId64, own,
          shape->dims[0], shape->dims[1]);
  if (has_labels)
    fprintf(file.stream, " metadata_path: \"%s.tsv\"", stem);
  fputs(" tensor_name: \"", file.stream);
  for (const unsigned char *at = (const unsigned char *)tag; *at; at++)
    fprintf(file.stream, *at < ' ' || *at > '~' || strchr("\"\\", *at) ? "\\%03o" : "%c", *at);
  fputs("\" }\n", file.stream);
  close_file(cx, &file);
}

tfc_status tfc_summary_embedding_at(const tfc_site *site, tfc_summary *writer, const char *tag,
                                    tfc_tensor *x, const char *const *labels) {
  context cx = CONTEXT(site);
  char stem[32];
  uint64_t hash = 0xcbf29ce484222325U;
  if (!summary_begin(&cx, writer, tag) || !need_tensor(&cx, x))
    return context_end(&cx);
  for (const char *at = tag; *at; at++)
    hash = (hash ^ (unsigned char)*at) * 0x100000001b3U;
  snprintf(stem, sizeof stem, "embedding-%016" PRIx64, hash);
  flockfile(writer->file);
  if (x->shape.rank != 2 || !shape_count(&x->shape))
    fail(&cx, TFC_ERROR_SHAPE, "shape %s is not [count, width]", SHAPE_TEXT(x->shape));
  else if ((!labels || write_labels(&cx, writer, stem, labels, x->shape.dims[0])) &&
           write_vectors(&cx, writer, stem, x))
    list_embedding(&cx, writer, tag, stem, &x->shape, labels);
  funlockfile(writer->file);
  return context_end(&cx);
}
