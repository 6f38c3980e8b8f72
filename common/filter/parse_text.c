/* The parts of a filter that hold text: tests of names, and plug-ins. */
#include "common/base/system.h"
#include "common/filter/python.h"
#include "common/filter/terms.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void text_add_filter_string(struct text *text, const char *string) {
  text_add(text, "\"");
  for (const char *at = string; *at; at++) {
    int length = *at == '\\' && at[1] ? 2 : 1;
    text_addf(text, "%s%.*s", *at == '"' ? "\\" : "", length, at);
    at += length - 1;
  }
  text_add(text, "\"");
}

/* A backslash stays as it is, for a pattern's sake, unless it comes before the quote. */
static bool take_quoted(struct filter_parser *parser, char *to) {
  const char *opening = parser->at, *at = opening + 1;
  for (; *at && *at != *opening; at++) {
    if (*at == '\\' && at[1] == *opening)
      at++;
    else if (*at == '\\' && at[1])
      *to++ = *at++;
    *to++ = *at;
  }
  parser->at = at + (*at != '\0');
  return *at || syntax_fail(parser->error, opening, "this quote is never closed");
}

/* In quotes, or else up to a blank or an operator. `start` gets where its text begins. */
static bool take_string(struct filter_parser *parser, struct term *term, const char **start) {
  *start = parser->at = skip_blanks(parser->at);
  bool is_quoted = **start == '"' || **start == '\'';
  size_t length = is_quoted ? strlen(*start) : strcspn(*start, " \t\r\n,&|()");
  if (!length)
    return syntax_fail(parser->error, *start, "expected text, as in \"matmul\"");
  free(term->text);
  if (!(term->text = calloc(1, length + 1)))
    return syntax_fail(parser->error, *start, "out of memory");
  *start += is_quoted;
  if (is_quoted)
    return take_quoted(parser, term->text);
  memcpy(term->text, *start, length);
  parser->at += length;
  return true;
}

static bool compile(struct filter_parser *parser, struct term *term, const char *start) {
  regex_t *pattern = malloc(sizeof *pattern);
  if (!pattern)
    return syntax_fail(parser->error, start, "out of memory");
  if (pattern_compile(pattern, term->text, parser->error)) {
    term->pattern = pattern;
    return true;
  }
  parser->error->at = start + (parser->error->at - term->text);
  free(pattern);
  return false;
}

static const char *known_value(enum field field, size_t index) {
  if (field == FIELD_PHASE)
    return index < PHASE_COUNT ? phase_name(index) : NULL;
  if (field == FIELD_DTYPE)
    return index < DTYPE_COUNT ? dtype_table[index].name : NULL;
  return field == FIELD_DEVICE && index <= DEVICE_OTHER ? device_type_name(index) : NULL;
}

/* A phase, dtype or device that does not exist would silently never match. */
static bool check_value(struct filter_parser *parser, const struct term *term, const char *start) {
  char list[256];
  struct text known = TEXT_OVER(list);
  const char *value;
  for (size_t i = 0; (value = known_value(term->field, i)); i++) {
    if (!strcasecmp(value, term->text))
      return true;
    text_addf(&known, "%s%s", i ? ", " : "", value);
  }
  return !known.length || syntax_fail(parser->error, start, "expected one of %s", list);
}

const struct term *parse_text_test(struct filter_parser *parser, enum field field) {
  static const char *const operators[] = {"!~", "=~", "~", "!=", "==", "="};
  size_t found = 0;
  while (found < ARRAY_LENGTH(operators) && !take_token(&parser->at, operators[found]))
    found++;
  if (found == ARRAY_LENGTH(operators)) {
    syntax_fail(parser->error, skip_blanks(parser->at), "expected ==, !=, ~ or !~, and then text");
    return NULL;
  }
  bool is_pattern = strchr(operators[found], '~');
  struct term *term = term_add(
      parser, (struct term){.kind = is_pattern ? TERM_TEXT_MATCHES : TERM_TEXT_IS, .field = field});
  const char *start;
  if (!term || !take_string(parser, term, &start) ||
      !(is_pattern ? compile(parser, term, start) : check_value(parser, term, start)))
    return NULL;
  return operators[found][0] == '!' ? term_join(parser, TERM_NOT, term, NULL) : term;
}

const struct term *parse_bare_name(struct filter_parser *parser) {
  const char *start = parser->at;
  struct term *term = term_add(parser, (struct term){.kind = TERM_TEXT_MATCHES});
  parser->filter->fields_read |= 1 << FIELD_NAME;
  parser->at += strlen(start);
  if (!(term->text = strdup(start)))
    syntax_fail(parser->error, start, "out of memory");
  return term->text && compile(parser, term, start) ? term : NULL;
}

static bool load(struct filter_parser *parser, struct term *term, const char *path,
                 const char *function, const char *start) {
  if (strlen(path) > strlen(".py") && !strcmp(path + strlen(path) - strlen(".py"), ".py")) {
    char reason[400];
    struct text error = TEXT_OVER(reason);
    term->python = python_filter_start(path, function, &error);
    return term->python || syntax_fail(parser->error, start, "cannot load the plug-in: %s", reason);
  }
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return syntax_fail(parser->error, start, "cannot load the plug-in: %s", dlerror());
  term->plugin = (__typeof__(term->plugin))dlsym(library, function);
  dlerror();
  return term->plugin ||
         syntax_fail(parser->error, start, "the plug-in has no function %s", function);
}

const struct term *parse_plugin(struct filter_parser *parser) {
  static const char usage[] = "expected plugin(\"FILE.so\") or plugin(\"FILE.py\", \"FUNCTION\")";
  struct term *term = term_add(parser, (struct term){.kind = TERM_PLUGIN});
  const char *start, *name_start = NULL, *folder = parser->context.directory;
  char path[PATH_MAX];
  if (!term || !(take_token(&parser->at, "(") || syntax_fail(parser->error, parser->at, usage)) ||
      !take_string(parser, term, &start))
    return NULL;
  join_path(path,
            term->text[0] == '/' ? "/"
            : folder && *folder  ? folder
                                 : ".",
            term->text + (term->text[0] == '/'));
  if ((take_token(&parser->at, ",") && !take_string(parser, term, &name_start)) ||
      !(take_token(&parser->at, ")") || syntax_fail(parser->error, parser->at, usage)))
    return NULL;
  return parser->context.only_checks ||
                 load(parser, term, path, name_start ? term->text : "tfc_filter", start)
             ? term
             : NULL;
}
