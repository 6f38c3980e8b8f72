/* A parsed filter. */
#ifndef COMMON_FILTER_TERMS_H
#define COMMON_FILTER_TERMS_H

#include "common/filter/filter.h"
#include "tfc_filter.h"

#define FILTER_MAX_TERMS 256

enum field {
  /* Text */
  FIELD_NAME,
  FIELD_OP,
  FIELD_SCOPE,
  FIELD_PHASE,
  FIELD_DTYPE,
  FIELD_DEVICE,
  FIELD_FILE,
  FIELD_FUNCTION,
  /* Numbers that need no values */
  FIELD_LINE,
  FIELD_STEP,
  FIELD_RANK,
  FIELD_SIZE,
  FIELD_SHAPE,
  /* Statistics */
  FIELD_ABSMAX,
  FIELD_MIN,
  FIELD_MAX,
  FIELD_MEAN,
  FIELD_STD,
  FIELD_NANS,
  FIELD_INFS,
  FIELD_POS_INFS,
  FIELD_NEG_INFS,
  FIELD_ZEROS,
  FIELD_NEGATIVES,
};

enum term_kind {
  /* Numbers */
  TERM_NUMBER,
  TERM_FIELD, /* for the shape, `number` is the axis */
  TERM_ADD,
  TERM_SUBTRACT,
  TERM_MULTIPLY,
  TERM_DIVIDE,
  /* Truths */
  TERM_LESS,
  TERM_AT_MOST,
  TERM_EQUAL,
  TERM_TEXT_IS,
  TERM_TEXT_MATCHES,
  TERM_PLUGIN,
  TERM_NOT,
  TERM_AND,
  TERM_OR,
};

struct term {
  enum term_kind kind;
  const struct term *left, *right;
  enum field field;
  double number;
  char *text;
  regex_t *pattern;
  __typeof__(tfc_filter) *plugin;
  struct python_filter *python;
};

struct filter {
  const struct term *root;
  uint64_t fields_read; /* a bit for each */
  size_t count;
  struct term terms[FILTER_MAX_TERMS];
};

struct filter_parser {
  const char *at;
  struct filter *filter;
  struct filter_context context;
  struct syntax_error *error;
  int depth;
};

/* Each of these returns NULL after an error. */
struct term *term_add(struct filter_parser *parser, struct term term);
/* Passes on a NULL operand. Only TERM_NOT has no `right`. */
const struct term *term_join(struct filter_parser *parser, enum term_kind kind,
                             const struct term *left, const struct term *right);
/* What follows the name of a text field, or the word `plugin`. */
const struct term *parse_text_test(struct filter_parser *parser, enum field field);
const struct term *parse_plugin(struct filter_parser *parser);
const struct term *parse_bare_name(struct filter_parser *parser);

#endif
