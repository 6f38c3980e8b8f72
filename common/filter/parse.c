/* The grammar of filters, but for the parts that hold text. */
#include "common/filter/python.h"
#include "common/filter/terms.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 32

const struct filter_builtin filter_builtins[] = {
    {"has_inf_or_nan", "nans > 0 || infs > 0"},
    {"has_nan", "nans > 0"},
    {"has_inf", "infs > 0"},
    {"has_pos_inf", "pos_infs > 0"},
    {"has_neg_inf", "neg_infs > 0"},
    {"is_all_zero", "size > 0 && zeros == size"},
    {"overflows_float16", "absmax > 65504"},
    {"all", "size >= 0"},
    {NULL, NULL},
};

static const char *const field_names[] = {
    "name", "op",   "scope", "phase", "dtype",    "device",   "file",  "function",
    "line", "step", "rank",  "size",  "shape",    "absmax",   "min",   "max",
    "mean", "std",  "nans",  "infs",  "pos_infs", "neg_infs", "zeros", "negatives"};
_Static_assert(ARRAY_LENGTH(field_names) == FIELD_NEGATIVES + 1, "a name for each field");

static const struct term *parse_or(struct filter_parser *parser);

static const struct term *fail(struct filter_parser *parser, const char *at, const char *message) {
  syntax_fail(parser->error, skip_blanks(at), "%s", message);
  return NULL;
}

struct term *term_add(struct filter_parser *parser, struct term term) {
  struct filter *filter = parser->filter;
  if (filter->count == FILTER_MAX_TERMS) {
    syntax_fail(parser->error, parser->at, "a filter may have %d terms at most", FILTER_MAX_TERMS);
    return NULL;
  }
  filter->terms[filter->count] = term;
  return &filter->terms[filter->count++];
}

const struct term *term_join(struct filter_parser *parser, enum term_kind kind,
                             const struct term *left, const struct term *right) {
  if (!left || (!right && kind != TERM_NOT))
    return NULL;
  return term_add(parser, (struct term){.kind = kind, .left = left, .right = right});
}

static const struct term *constant(struct filter_parser *parser, double number) {
  return term_add(parser, (struct term){.kind = TERM_NUMBER, .number = number});
}

static const struct term *field_term(struct filter_parser *parser, enum field field, double axis) {
  return term_add(parser, (struct term){.kind = TERM_FIELD, .field = field, .number = axis});
}

static bool is_number(const struct term *term) {
  return term->kind < TERM_LESS;
}

typedef const struct term *term_parser(struct filter_parser *parser);

static const struct term *expect(struct filter_parser *parser, const struct term *term,
                                 const char *start, bool wants_number) {
  if (!term || is_number(term) == wants_number)
    return term;
  return fail(parser, start,
              wants_number ? "this is a condition, where a number is needed; join tests with &&"
                           : "this is a number; compare it with something, as in absmax > 100");
}

static const struct term *parse_as(struct filter_parser *parser, term_parser *parse,
                                   bool wants_number) {
  const char *start = parser->at;
  if (++parser->depth > MAX_DEPTH)
    return fail(parser, start, "the filter nests too deeply");
  const struct term *term = expect(parser, parse(parser), start, wants_number);
  parser->depth--;
  return term;
}

/* shape[AXIS], or shape == [2, 3] */
static const struct term *parse_shape(struct filter_parser *parser) {
  double number;
  if (take_token(&parser->at, "[")) {
    bool from_end = take_token(&parser->at, "-");
    if (!take_number(&parser->at, &number) || number > MAX_RANK || !take_token(&parser->at, "]"))
      return fail(parser, parser->at, "expected an axis, as in shape[0] or shape[-1]");
    return field_term(parser, FIELD_SHAPE, from_end ? -number : number);
  }
  bool differs = take_token(&parser->at, "!=");
  if (!(differs || take_token(&parser->at, "==") || take_token(&parser->at, "=")) ||
      !take_token(&parser->at, "["))
    return fail(parser, parser->at, "expected shape[0] or shape == [128, 10]");
  struct term *rank = term_add(parser, (struct term){.kind = TERM_NUMBER});
  const struct term *all = term_join(parser, TERM_EQUAL, field_term(parser, FIELD_RANK, 0), rank);
  while (all && !take_token(&parser->at, "]")) {
    if (!take_number(&parser->at, &number))
      return fail(parser, parser->at, "expected a length or ']'");
    const struct term *length = field_term(parser, FIELD_SHAPE, rank->number++);
    all = term_join(parser, TERM_AND, all,
                    term_join(parser, TERM_EQUAL, length, constant(parser, number)));
    take_token(&parser->at, ",");
  }
  return differs ? term_join(parser, TERM_NOT, all, NULL) : all;
}

static const struct term *parse_builtin(struct filter_parser *parser, const char *source) {
  struct filter_parser inner = *parser;
  inner.at = source;
  const struct term *term = parse_or(&inner);
  if (!term)
    parser->error->at = parser->at;
  return term;
}

static const struct term *refuse_word(struct filter_parser *parser) {
  char word[64];
  size_t length = word_length(parser->at);
  if (!length)
    return fail(parser, parser->at, "expected a number, a field such as absmax, or '('");
  copy_string(word, length < sizeof word ? length + 1 : sizeof word, parser->at);
  struct suggestion suggestion = {.typed = word};
  for (size_t i = 0; i < ARRAY_LENGTH(field_names); i++)
    suggestion_consider(&suggestion, field_names[i]);
  for (const struct filter_builtin *builtin = filter_builtins; builtin->name; builtin++)
    suggestion_consider(&suggestion, builtin->name);
  if (suggestion.best)
    syntax_fail(parser->error, parser->at, "unknown word '%s'; did you mean %s?", word,
                suggestion.best);
  else
    syntax_fail(parser->error, parser->at,
                "unknown word '%s'; try has_inf_or_nan, absmax > 100 or name ~ \"%s\"", word, word);
  return NULL;
}

static const struct term *parse_group(struct filter_parser *parser) {
  const char *opening = parser->at - 1;
  if (++parser->depth > MAX_DEPTH)
    return fail(parser, opening, "the filter nests too deeply");
  const struct term *term = parse_or(parser);
  parser->depth--;
  if (!term || take_token(&parser->at, ")"))
    return term;
  return *skip_blanks(parser->at) ? fail(parser, parser->at, "expected ')', && or ||")
                                  : fail(parser, opening, "this '(' is never closed");
}

static const struct term *parse_primary(struct filter_parser *parser) {
  double number;
  parser->at = skip_blanks(parser->at);
  if (take_token(&parser->at, "("))
    return parse_group(parser);
  if (take_token(&parser->at, "-"))
    return term_join(parser, TERM_SUBTRACT, constant(parser, 0),
                     parse_as(parser, parse_primary, true));
  if (take_number(&parser->at, &number))
    return constant(parser, number);
  if (take_token(&parser->at, "plugin"))
    return parse_plugin(parser);
  for (const struct filter_builtin *builtin = filter_builtins; builtin->name; builtin++)
    if (take_token(&parser->at, builtin->name))
      return parse_builtin(parser, builtin->source);
  for (enum field field = 0; field < ARRAY_LENGTH(field_names); field++) {
    if (!take_token(&parser->at, field_names[field]))
      continue;
    parser->filter->fields_read |= (uint64_t)1 << field;
    return field < FIELD_LINE     ? parse_text_test(parser, field)
           : field == FIELD_SHAPE ? parse_shape(parser)
                                  : field_term(parser, field, 0);
  }
  return refuse_word(parser);
}

struct binary {
  const char *token;
  enum term_kind kind;
};

static const struct binary *take_operator(struct filter_parser *parser,
                                          const struct binary *operators) {
  while (operators->token && !take_token(&parser->at, operators->token))
    operators++;
  return operators->token ? operators : NULL;
}

static const struct term *parse_chain(struct filter_parser *parser, term_parser *operand,
                                      const struct binary *operators) {
  const char *start = parser->at;
  const struct term *left = operand(parser);
  for (const struct binary *binary; left && (binary = take_operator(parser, operators));) {
    bool of_numbers = binary->kind < TERM_LESS;
    if (!expect(parser, left, start, of_numbers))
      return NULL;
    left = term_join(parser, binary->kind, left, parse_as(parser, operand, of_numbers));
  }
  return left;
}

static const struct term *parse_product(struct filter_parser *parser) {
  static const struct binary table[] = {{"*", TERM_MULTIPLY}, {"/", TERM_DIVIDE}, {0}};
  return parse_chain(parser, parse_primary, table);
}

static const struct term *parse_sum(struct filter_parser *parser) {
  static const struct binary table[] = {{"+", TERM_ADD}, {"-", TERM_SUBTRACT}, {0}};
  return parse_chain(parser, parse_product, table);
}

/* 100-120, as TFC_STEPS has it, or 100..120 */
static bool take_range(const char **cursor, double *first, double *last) {
  const char *at = *cursor;
  if (!take_number(&at, first) || !(*at == '-' || starts_with(at, "..")))
    return false;
  at += *at == '-' ? 1 : 2;
  *last = INFINITY;
  take_number(&at, last);
  *cursor = at;
  return true;
}

static const struct term *parse_comparison(struct filter_parser *parser) {
  static const struct {
    const char *token;
    enum term_kind kind;
    bool swaps, negates;
  } table[] = {{"<=", TERM_AT_MOST, false, false}, {">=", TERM_AT_MOST, true, false},
               {"<", TERM_LESS, false, false},     {">", TERM_LESS, true, false},
               {"==", TERM_EQUAL, false, false},   {"=", TERM_EQUAL, false, false},
               {"in", TERM_EQUAL, false, false},   {"!=", TERM_EQUAL, false, true}};
  const char *start = parser->at;
  const struct term *left = parse_sum(parser), *test;
  for (size_t i = 0; left && i < ARRAY_LENGTH(table); i++) {
    double first, last;
    if (!take_token(&parser->at, table[i].token))
      continue;
    if (!expect(parser, left, start, true))
      return NULL;
    if (table[i].kind == TERM_EQUAL && take_range(&parser->at, &first, &last)) {
      const struct term *above = term_join(parser, TERM_AT_MOST, constant(parser, first), left);
      test = term_join(parser, TERM_AND, above,
                       term_join(parser, TERM_AT_MOST, left, constant(parser, last)));
    } else {
      const struct term *right = parse_as(parser, parse_sum, true);
      test = term_join(parser, table[i].kind, table[i].swaps ? right : left,
                       table[i].swaps ? left : right);
    }
    return table[i].negates ? term_join(parser, TERM_NOT, test, NULL) : test;
  }
  return left;
}

static const struct term *parse_not(struct filter_parser *parser) {
  if (take_token(&parser->at, "!") || take_token(&parser->at, "not"))
    return term_join(parser, TERM_NOT, parse_as(parser, parse_not, false), NULL);
  return parse_comparison(parser);
}

static const struct term *parse_and(struct filter_parser *parser) {
  static const struct binary table[] = {{"&&", TERM_AND}, {"and", TERM_AND}, {",", TERM_AND}, {0}};
  return parse_chain(parser, parse_not, table);
}

static const struct term *parse_or(struct filter_parser *parser) {
  static const struct binary table[] = {{"||", TERM_OR}, {"or", TERM_OR}, {0}};
  return parse_chain(parser, parse_and, table);
}

static bool is_bare_name(const char *source) {
  for (const struct filter_builtin *builtin = filter_builtins; builtin->name; builtin++)
    if (!strcasecmp(source, builtin->name))
      return false;
  return *source && !strpbrk(source, " \t=<>~!,&(") && strncasecmp(source, "has_", 4) != 0;
}

struct filter *filter_parse(const char *source, struct filter_context context,
                            struct syntax_error *error) {
  struct filter_parser parser = {source, calloc(1, sizeof *parser.filter), context, error, 0};
  struct filter *filter = parser.filter;
  if (!filter) {
    fail(&parser, source, "out of memory");
    return NULL;
  }
  filter->root = context.takes_bare_name && is_bare_name(source) ? parse_bare_name(&parser)
                                                                 : parse_or(&parser);
  if (filter->root && *skip_blanks(parser.at))
    filter->root = fail(&parser, parser.at, "expected a comparison, && or ||, or the end");
  if (expect(&parser, filter->root, source, false))
    return filter;
  filter_free(filter);
  return NULL;
}

/* Plug-ins stay loaded, as they may have left threads or exit handlers behind. */
void filter_free(struct filter *filter) {
  for (size_t i = 0; filter && i < filter->count; i++) {
    if (filter->terms[i].pattern)
      regfree(filter->terms[i].pattern);
    free(filter->terms[i].pattern);
    free(filter->terms[i].text);
    python_filter_stop(filter->terms[i].python);
  }
  free(filter);
}

bool filter_reads_source(const struct filter *filter) {
  return filter->fields_read & (1 << FIELD_FILE | 1 << FIELD_FUNCTION | 1 << FIELD_LINE);
}

bool filter_reads_name(const struct filter *filter) {
  return filter->fields_read & 1 << FIELD_NAME;
}
