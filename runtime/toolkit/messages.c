/* Log lines, and printing a tensor. */
#include "runtime/toolkit/toolkit.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define LINE_BYTES 4096
#define UNSET (-1)

static atomic_int verbosity = UNSET;

static long number_in(const char *variable) {
  const char *value = getenv(variable);
  return value ? strtol(value, NULL, 10) : 0;
}

static tfc_level current_verbosity(void) {
  int level = verbosity;
  if (level != UNSET)
    return level;
  long least = number_in("TFC_MIN_LOG_LEVEL");
  if (least > 0)
    return least < TFC_FATAL - TFC_INFO ? (tfc_level)(TFC_INFO + least) : TFC_FATAL;
  return number_in("TFC_MAX_VLOG_LEVEL") > 0 ? TFC_DEBUG : TFC_INFO;
}

tfc_level tfc_set_verbosity(tfc_level level) {
  tfc_level old = current_verbosity();
  verbosity = (unsigned)level < TFC_FATAL ? (int)level : TFC_FATAL;
  return old;
}

static void put_escaped(const char *text, FILE *out) {
  for (const unsigned char *at = (const unsigned char *)text; *at; at++)
    if ((*at < ' ' && *at != '\t' && *at != '\n') || *at == 0x7f)
      fprintf(out, "\\x%02x", *at);
    else
      putc(*at, out);
}

/* stderr is not buffered, so text is gathered first and written at once. */
struct line {
  FILE *out;
  char *bytes;
  size_t size;
};

static FILE *line_begin(struct line *line, const tfc_site *site, tfc_level level) {
  char stamp[32] = "";
  struct timespec now;
  struct tm local;
  *line = (struct line){0};
  FILE *out = (line->out = open_memstream(&line->bytes, &line->size)) ? line->out : stderr;
  clock_gettime(CLOCK_REALTIME, &now);
  if (localtime_r(&now.tv_sec, &local))
    strftime(stamp, sizeof stamp, "%F %T", &local);
  fprintf(out, "%s.%06ld: %c %s:%d] ", stamp, now.tv_nsec / 1000, "DIWEF"[level],
          site ? site->file : "?", site ? site->line : 0);
  return out;
}

static void line_end(struct line *line) {
  putc('\n', line->out ? line->out : stderr);
  if (line->out && !fclose(line->out))
    fwrite(line->bytes, 1, line->size, stderr);
  free(line->bytes);
}

void print_line(const tfc_site *site, tfc_level level, const char *text) {
  struct line line;
  put_escaped(text, line_begin(&line, site, level));
  line_end(&line);
}

void tfc_message_at(const tfc_site *site, tfc_level level, const char *format, ...) {
  context cx = CONTEXT(site);
  char text[LINE_BYTES];
  if (!format || level < current_verbosity())
    return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  print_line(site, level < TFC_FATAL ? level : TFC_FATAL, text);
  if (level >= TFC_FATAL)
    report_failure(&cx, text, NULL);
}

const char *name_or_default(const tfc_tensor *x) {
  return x->name ? x->name : "the tensor";
}

static void put_values(FILE *out, const tfc_tensor *x, const double *values, int axis,
                       int64_t edge) {
  if (axis == x->shape.rank) {
    fprintf(out, x->dtype == TFC_INT32 ? "%.0f" : "%g", isnan(*values) ? NAN : *values);
    return;
  }
  axis_span span = shape_span(&x->shape, axis, axis + 1);
  putc('[', out);
  for (int64_t i = 0; i < span.size; i++) {
    if (i)
      fprintf(out, axis + 1 < x->shape.rank ? "\n%*s" : "%*s",
              axis + 1 < x->shape.rank ? axis + 1 : 1, "");
    if (i == edge && span.size > 2 * edge) {
      fputs("...", out);
      i = span.size - edge - 1;
    } else {
      put_values(out, x, values + i * span.inner, axis + 1, edge);
    }
  }
  putc(']', out);
}

static tfc_tensor *print(context *cx, tfc_tensor *x, const char *message, int summarize) {
  double *values = values_of(cx, x);
  if (!values)
    return NULL;
  struct line line;
  FILE *out = line_begin(&line, cx->site, TFC_INFO);
  put_escaped(message ? message : name_or_default(x), out);
  fprintf(out, " %s%s%c", dtype_name(x->dtype), SHAPE_TEXT(x->shape),
          x->shape.rank > 1 ? '\n' : ' ');
  if (shape_count(&x->shape))
    put_values(out, x, values, 0, summarize);
  else
    fputs("[]", out);
  line_end(&line);
  free(values);
  return op_alias(cx, x);
}

tfc_tensor *tfc_print_at(const tfc_site *site, tfc_tensor *x, const char *message, int summarize) {
  RETURN_TENSOR(site, print(cx, x, message, summarize));
}
