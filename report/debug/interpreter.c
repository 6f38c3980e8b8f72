#include "report/debug/interpreter.h"

#include "report/debug/commands/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct screen *earlier_screen(struct session *session, size_t number) {
  return &session->screens[number % SESSION_SCREENS];
}

void present(struct session *session) {
  if (!session->screen.text.count)
    return;
  screen_show(&session->screen, session->colour, session->pages);
  struct screen *kept = earlier_screen(session, session->screen_shown = ++session->screen_count);
  screen_free(kept);
  *kept = session->screen;
  session->screen = (struct screen){0};
  if (!session->has_printed) {
    arena_free(&session->printed_arena);
    session->printed.array.data = NULL;
  }
}

static bool move_through_screens(struct session *session, bool back) {
  size_t wanted = back ? session->screen_shown - 1 : session->screen_shown + 1;
  if (!wanted || wanted > session->screen_count ||
      wanted + SESSION_SCREENS <= session->screen_count)
    return SESSION_FAIL(session, session->words.text, "there is no %s output",
                        back ? "earlier" : "later");
  session->screen_shown = wanted;
  screen_show(earlier_screen(session, wanted), session->colour, session->pages);
  return true;
}

/* Returns how often the pattern is in the line, and says the line if it is. */
static size_t say_if_found(struct screen *out, const regex_t *pattern, char *line) {
  size_t count = 0, kept = 0;
  for (const char *at = line; *at; at++)
    if ((unsigned char)*at > STYLE_PLAIN)
      line[kept++] = *at;
  line[kept] = '\0';
  regmatch_t match;
  const char *rest = line;
  for (const char *at = line;
       *at && !regexec(pattern, at, 1, &match, at > line ? REG_NOTBOL : 0);) {
    at += match.rm_eo;
    if (match.rm_eo == match.rm_so) {
      at += *at != '\0';
      continue;
    }
    const char *start = at - (match.rm_eo - match.rm_so);
    say_raw(out, rest, start - rest);
    say_style(out, STYLE_FOUND);
    say_raw(out, start, at - start);
    say_style(out, STYLE_PLAIN);
    rest = at;
    count++;
  }
  if (count)
    say(out, "%s", rest);
  return count;
}

static bool shows_tensor(const struct session *session) {
  return session->printed.array.data && session->screen_shown == session->screen_count;
}

static bool search(struct session *session, const char *source) {
  regex_t pattern;
  if (!*source && !session->search[0])
    return SESSION_FAIL(session, source, "expected a regular expression, as in /0\\.000");
  if (!pattern_compile(&pattern, *source ? source : session->search, &session->error))
    return false;
  if (*source)
    COPY_STRING(session->search, source);
  struct screen all = {0}, *out = &session->screen;
  const struct screen *shown = earlier_screen(session, session->screen_shown);
  if (shows_tensor(session)) {
    struct printing whole = session->printed;
    whole.shows_all = true;
    say_elements(&all, &whole);
  } else if (shown->text.count) {
    say_raw(&all, shown->text.items, shown->text.count);
  }
  size_t matches = 0, lines = 0;
  for (char *rest = all.text.items, *line; (line = strsep(&rest, "\n"));) {
    size_t count = say_if_found(out, &pattern, line);
    matches += count;
    lines += count > 0;
  }
  say(out, "%s match%s in %s%s", TEXT_OF(text_add_count, matches), matches == 1 ? "" : "es",
      TEXT_OF(text_add_counted, lines, "line"), all.is_cut ? " of the first 64 MiB" : "");
  screen_show(out, session->colour, session->pages);
  screen_free(&all);
  regfree(&pattern);
  return true;
}

static bool jump(struct session *session, const char *at) {
  const struct array *array = &session->printed.array;
  int64_t index[MAX_RANK] = {0};
  if (!shows_tensor(session) || !array->rank)
    return SESSION_FAIL(session, at, "@[...] needs a tensor to have been printed last");
  take_token(&at, "@[");
  for (uint32_t axis = 0; axis < array->rank; axis++) {
    const char *start = skip_blanks(at);
    if (!take_integer(&at, &index[axis]) || index[axis] < -array->shape[axis] ||
        index[axis] >= array->shape[axis])
      return SESSION_FAIL(session, start, "expected an index within the shape %s",
                          TEXT_OF(text_add_list, array->shape, array->rank));
    index[axis] += index[axis] < 0 ? array->shape[axis] : 0;
    take_token(&at, ",");
  }
  if (!take_token(&at, "]"))
    return SESSION_FAIL(session, skip_blanks(at), "expected ']', as the rank is %u", array->rank);
  say_elements_near(&session->screen, &session->printed, index);
  screen_show(&session->screen, session->colour, false);
  return true;
}

static bool write_to_file(struct session *session) {
  const char *path = session->words.file;
  FILE *file = fopen(path, session->words.appends ? "a" : "w");
  if (file)
    screen_write(&session->screen, file, false);
  if (!file || ferror(file) | fclose(file))
    return SESSION_FAIL(session, path, "cannot write %s: %s", path, strerror(errno));
  screen_free(&session->screen);
  say(&session->screen, "wrote the output to %s", path);
  return true;
}

static bool refuse_command(struct session *session, char *name, size_t length) {
  name[length ? length : 1] = '\0';
  struct suggestion suggestion = {.typed = name};
  for (const struct command *const *command = command_table; *command; command++)
    for (const char *const *known = (*command)->names; *known; known++)
      suggestion_consider(&suggestion, *known);
  suggestion_consider(&suggestion, "prev");
  suggestion_consider(&suggestion, "next");
  if (suggestion.best)
    return SESSION_FAIL(session, name, "unknown command '%s'; did you mean %s?", name,
                        suggestion.best);
  return SESSION_FAIL(session, name, "unknown command '%s'; `help` lists them", name);
}

static bool run_command(struct session *session, char *name) {
  struct words *words = &session->words;
  size_t length = word_length(name);
  const struct command *command = command_named(name, length);
  if (!command)
    return refuse_command(session, name, length);
  const char *rest = skip_blanks(name + length);
  words->flags = command->flags;
  if (!strcmp(rest, "-h") || !strcmp(rest, "--help")) {
    say_help(&session->screen, command);
  } else if (!words_parse(words, name + length, command->operand == OPERAND_EXPRESSION,
                          &session->error)) {
    return false;
  } else if (*words->operand && command->operand == OPERAND_NONE) {
    return SESSION_FAIL(session, words->operand, "%s takes no argument; `help %s` lists its flags",
                        command->names[0], command->names[0]);
  } else {
    command->run(session);
  }
  if (words->file && !session->error.at)
    write_to_file(session);
  present(session);
  return !session->error.at;
}

static bool dispatch(struct session *session, char *line) {
  if (*line == '/')
    return search(session, line + 1);
  if (starts_with(line, "@["))
    return jump(session, line);
  if (!strcasecmp(line, "prev") || !strcasecmp(line, "next"))
    return move_through_screens(session, !strcasecmp(line, "prev"));
  return !*line || *line == '#' || run_command(session, line);
}

static void show_error(struct session *session, const char *line) {
  static char buffer[4 * LINE_MAX_BYTES + 1];
  char before[LINE_MAX_BYTES + 1];
  uintptr_t offset = (uintptr_t)session->error.at - (uintptr_t)session->words.text;
  fflush(stdout);
  fprintf(stderr, session->colour ? "\033[1;31merror:\033[0m %s\n" : "error: %s\n",
          TEXT_OF(text_add_escaped, session->error.message));
  if (offset > strlen(line))
    return;
  struct text text = TEXT_OVER(buffer);
  text_add_escaped(&text, line);
  fprintf(stderr, "  %s\n", buffer);
  copy_string(before, offset + 1, line);
  text = TEXT_OVER(buffer);
  text_add_escaped(&text, before);
  int column = 0;
  for (const char *at = buffer; *at; at++)
    column += (*at & 0xc0) != 0x80;
  fprintf(stderr, "  %*s^\n", column, "");
}

void interpret(struct session *session, const char *typed) {
  char line[LINE_MAX_BYTES + 1];
  typed = skip_blanks(typed + (starts_with(typed, "\xef\xbb\xbf") ? 3 : 0));
  size_t length = strlen(typed);
  while (length && strchr(" \t\r\n", typed[length - 1]))
    length--;
  if (length > LINE_MAX_BYTES) {
    fprintf(stderr, "error: a line may have %d bytes at most\n", LINE_MAX_BYTES);
    return;
  }
  copy_string(line, length + 1, typed);
  session->words = (struct words){0};
  session->error = (struct syntax_error){0};
  session->has_printed = false;
  COPY_STRING(session->words.text, line);
  if (!dispatch(session, session->words.text))
    show_error(session, line);
  session_end_command(session);
}
