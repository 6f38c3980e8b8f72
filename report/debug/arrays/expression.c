#include "report/debug/arrays/expression.h"

#include "report/debug/arrays/maths.h"

#include <math.h>
#include <string.h>

#define MAX_DEPTH 48

struct parser {
  const char *at;
  struct expression_context context;
  int depth;
};

/* Longer tokens come first. Precedence is Python's. */
static const struct binary {
  const char *token, *function;
  int precedence;
} binaries[] = {
    {"**", "power", 7},  {"<=", "less_equal", 1}, {">=", "greater_equal", 1},
    {"==", "equal", 1},  {"!=", "not_equal", 1},  {"<", "less", 1},
    {">", "greater", 1}, {"|", "logical_or", 2},  {"&", "logical_and", 3},
    {"+", "add", 4},     {"-", "subtract", 4},    {"*", "multiply", 5},
    {"/", "divide", 5},  {"@", "matmul", 5},
};
enum { UNARY_PRECEDENCE = 6, POWER_PRECEDENCE = 7 };

static bool parse(struct parser *parser, int least_precedence, struct array *result);

static struct maths_context maths_context_at(const struct parser *parser, const char *at) {
  return (struct maths_context){parser->context.arena, parser->context.error, at};
}

static bool fail(const struct parser *parser, const char *at, const char *message) {
  return syntax_fail(parser->context.error, skip_blanks(at), "%s", message);
}

static bool close_bracket(struct parser *parser, const char *opening) {
  if (take_token(&parser->at, ")"))
    return true;
  return *skip_blanks(parser->at) ? fail(parser, parser->at, "expected an operator, ',' or ')'")
                                  : fail(parser, opening, "this '(' is never closed");
}

static bool parse_argument(struct parser *parser, struct maths_call *call) {
  const char *start = parser->at;
  if (take_token(&parser->at, "axis"))
    return (call->has_axis =
                take_token(&parser->at, "=") && take_integer(&parser->at, &call->axis)) ||
           fail(parser, parser->at, "expected one axis, as in axis=1");
  if (take_token(&parser->at, "keepdims"))
    return (take_token(&parser->at, "=") && ((call->keeps_dims = take_token(&parser->at, "True")) ||
                                             take_token(&parser->at, "False"))) ||
           fail(parser, parser->at, "expected keepdims=True");
  if (call->count == MATHS_MAX_ARGUMENTS)
    return fail(parser, start, "too many arguments");
  return parse(parser, 0, &call->arguments[call->count++]);
}

/* A function, a method or an attribute. `call` may hold the object already. */
static bool parse_call(struct parser *parser, struct maths_call *call, struct array *result) {
  const char *start = parser->at = skip_blanks(parser->at);
  size_t length = word_length(start);
  char *name = call->typed_name;
  copy_string(name, length < sizeof call->typed_name ? length + 1 : sizeof call->typed_name, start);
  call->name = strcmp(name, "T") != 0 ? name : "transpose";
  const char *opening = parser->at = skip_blanks(start + length);
  if (!length)
    return fail(parser, start, "expected a number, a `tensor` in backticks, a function or '('");
  if (take_token(&parser->at, "(")) {
    while (*skip_blanks(parser->at) != ')') {
      if (!parse_argument(parser, call))
        return false;
      if (!take_token(&parser->at, ","))
        break;
    }
    if (!close_bracket(parser, opening))
      return false;
  } else if (!call->count) {
    return fail(parser, start, "a tensor's name goes in backticks, as in `loss/log:0`");
  }
  return maths_apply(maths_context_at(parser, start), call, result);
}

static bool parse_tensor(struct parser *parser, struct array *result) {
  const char *name = parser->at, *end = strchr(name, '`');
  if (!end)
    return fail(parser, name - 1, "this backtick is never closed");
  parser->at = end + 1;
  return parser->context.look_up(parser->context.owner, name, end - name, result);
}

static bool parse_atom(struct parser *parser, struct array *result) {
  const char *start = parser->at = skip_blanks(parser->at);
  double number;
  if (take_token(&parser->at, "`"))
    return parse_tensor(parser, result);
  if (take_token(&parser->at, "("))
    return parse(parser, 0, result) && close_bracket(parser, start);
  if (take_number(&parser->at, &number)) {
    bool is_whole = start + strspn(start, "0123456789") == parser->at && number < 0x1p53;
    return maths_numbers(maths_context_at(parser, start), is_whole ? DTYPE_I64 : DTYPE_F64, &number,
                         1, true, result);
  }
  static const char *const modules[] = {"np.", "numpy.", "linalg."};
  for (size_t i = 0; i < ARRAY_LENGTH(modules); i++)
    parser->at += starts_with(parser->at, modules[i]) ? strlen(modules[i]) : 0;
  number = take_token(&parser->at, "inf") ? INFINITY : take_token(&parser->at, "nan") ? NAN : 0;
  if (number != 0)
    return maths_numbers(maths_context_at(parser, start), DTYPE_F64, &number, 1, true, result);
  return parse_call(parser, &(struct maths_call){0}, result);
}

static bool parse_operand(struct parser *parser, struct array *result) {
  const char *start = skip_blanks(parser->at);
  if (take_token(&parser->at, "-") || take_token(&parser->at, "~")) {
    struct maths_call call = {*start == '-' ? "negative" : "logical_not", .count = 1};
    return parse(parser, UNARY_PRECEDENCE, call.arguments) &&
           maths_apply(maths_context_at(parser, start), &call, result);
  }
  bool is_valid = parse_atom(parser, result);
  while (is_valid && *skip_blanks(parser->at) && strchr("[.", *skip_blanks(parser->at))) {
    struct maths_call call = {.arguments = {*result}, .count = 1};
    is_valid = take_token(&parser->at, ".")
                   ? parse_call(parser, &call, result)
                   : array_slice(result, &parser->at, parser->context.error);
  }
  return is_valid;
}

static const struct binary *next_binary(const char *at) {
  for (size_t i = 0; i < ARRAY_LENGTH(binaries); i++)
    if (starts_with(at, binaries[i].token))
      return &binaries[i];
  return NULL;
}

static bool parse(struct parser *parser, int least_precedence, struct array *result) {
  if (++parser->depth > MAX_DEPTH)
    return fail(parser, parser->at, "the expression nests too deeply");
  bool is_valid = parse_operand(parser, result);
  while (is_valid) {
    const char *at = skip_blanks(parser->at);
    const struct binary *binary = next_binary(at);
    if (!binary || binary->precedence < least_precedence)
      break;
    struct maths_call call = {binary->function, {*result}, .count = 2};
    parser->at = at + strlen(binary->token);
    is_valid = parse(parser, binary->precedence + (binary->precedence != POWER_PRECEDENCE),
                     &call.arguments[1]) &&
               maths_apply(maths_context_at(parser, at), &call, result);
  }
  parser->depth--;
  return is_valid;
}

bool expression_evaluate(const char *source, struct expression_context context,
                         struct array *result) {
  struct parser parser = {source, context, 0};
  return parse(&parser, 0, result) &&
         (!*skip_blanks(parser.at) || fail(&parser, parser.at, "expected an operator or the end"));
}
