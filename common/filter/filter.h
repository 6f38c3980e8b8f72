/* Conditions on a tensor, such as `absmax > 1e4 && op ~ "matmul"`. docs/filters.md has the
 * language. */
#ifndef COMMON_FILTER_FILTER_H
#define COMMON_FILTER_FILTER_H

#include "common/base/syntax.h"
#include "common/values/statistics.h"

/* Unknown means that only the tensor's values could tell. */
enum truth { TRUTH_NO, TRUTH_YES, TRUTH_UNKNOWN };

/* A NULL string counts as empty. */
struct filter_subject {
  const char *name;  /* see text_add_node_name */
  const char *label; /* the program's own name for it, which `name` matches too */
  const char *op, *scope, *file, *function;
  uint32_t line;
  enum phase phase;
  uint64_t step;
  enum dtype dtype;
  enum device_type device;
  uint32_t rank;
  const int64_t *shape;

  enum knowledge knowledge;
  unsigned classes;
  double absmax;

  const struct statistics *statistics; /* NULL if not at hand, as is the next */
  const void *data;                    /* dense */
  enum dtype data_dtype;               /* a saved tensor may have been widened */
};

struct filter_context {
  const char *directory; /* from which plug-ins' paths count; NULL for the current one */
  bool only_checks;      /* load no plug-in: the filter will not be run */
  bool takes_bare_name;  /* a lone word is a pattern for the name */
};

struct filter;

/* Returns NULL and fills in `error`, which must start zeroed, if the source is not valid. */
struct filter *filter_parse(const char *source, struct filter_context context,
                            struct syntax_error *error);
void filter_free(struct filter *filter);

/* Any thread may call this. */
enum truth filter_test(const struct filter *filter, const struct filter_subject *subject);
/* Whether it reads `file`, `line` or `function`, which cost something to find. */
bool filter_reads_source(const struct filter *filter);
bool filter_reads_name(const struct filter *filter);

struct filter_builtin {
  const char *name, *source;
};
/* Ends with a NULL name. */
extern const struct filter_builtin filter_builtins[];

/* In quotes, as the language reads it. */
void text_add_filter_string(struct text *text, const char *string);

/* An op's name without "aten::". */
const char *short_op_name(const char *op);
/* "dense/matmul", or for a backward op "gradients/dense/FORWARD_OP/matmul". Not escaped. */
void text_add_node_name(struct text *text, const char *scope, const char *forward_op,
                        const char *op);

#endif
