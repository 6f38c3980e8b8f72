/* What the parts of the toolkit share. */
#ifndef RUNTIME_TOOLKIT_TOOLKIT_H
#define RUNTIME_TOOLKIT_TOOLKIT_H

#include "runtime/io/checkpoint_file.h"
#include "runtime/ops/ops.h"

/* "logits", or "the tensor" if it has no name. */
const char *name_or_default(const tfc_tensor *x);

/* Prints "DATE TIME: E file.c:12] text" whatever the verbosity. */
void print_line(const tfc_site *site, tfc_level level, const char *text);
/* Fails the context and tells observers. The second prints too. `culprit` may be NULL. */
void report_failure(context *cx, const char *text, const tfc_tensor *culprit);
__attribute__((format(printf, 4, 5))) void
fail_check(context *cx, const char *message, const tfc_tensor *culprit, const char *format, ...);

/* A model's layers, and the constants that they name, such as masks. */
struct architecture {
  struct stored_model model;
  struct stored_tensor *constants;
  size_t constant_count;
};

/* Replaces `to` with the graph between two tensors, which autograd_trace_from() has recorded. */
void architecture_read(context *cx, struct architecture *to, tfc_tensor *input, tfc_tensor *output);
void architecture_free(struct architecture *architecture);

/* A PNG file in memory, to be freed; NULL on failure. It needs a build with libpng. */
void *png_encode(const uint8_t *pixels, int64_t height, int64_t width, int64_t channels,
                 size_t *size);

#endif
