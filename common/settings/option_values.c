#include "common/settings/option_values.h"

#include "common/base/kinds.h"
#include "common/base/system.h"
#include "common/settings/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* `words` is a list separated by '|'. */
static bool is_one_of(const char *value, const char *words) {
  size_t length = strlen(value);
  for (const char *word = words;; word++) {
    size_t word_length = strcspn(word, "|");
    if (word_length == length && !strncasecmp(value, word, length))
      return true;
    word += word_length;
    if (!*word)
      return false;
  }
}

/* Stores the position of the first list that holds the value. */
static bool choose(const char *value, const char *const *lists, size_t count, int *choice) {
  for (size_t i = 0; i < count; i++) {
    if (is_one_of(value, lists[i])) {
      *choice = (int)i;
      return true;
    }
  }
  return false;
}

static const char *skip_spaces(const char *at) {
  return at + strspn(at, " \t");
}

/* Reads digits, which '_' may group, and the spaces round them. */
static bool read_number(const char **cursor, uint64_t *number) {
  const char *at = skip_spaces(*cursor);
  if (!isdigit((unsigned char)*at))
    return false;
  for (*number = 0; isdigit((unsigned char)*at); at++) {
    if (*number > UINT64_MAX / 10 - 1)
      return false;
    *number = *number * 10 + (*at - '0');
    at += at[1] == '_' && isdigit((unsigned char)at[2]);
  }
  *cursor = skip_spaces(at);
  return true;
}

#define YES "1|true|on|yes|y|enable|enabled"
#define NO "0|false|off|no|n|disable|disabled"

bool parse_switch(const char *value, void *field) {
  if (!is_one_of(value, YES "|" NO))
    return false;
  *(bool *)field = is_one_of(value, YES);
  return true;
}

bool parse_text(const char *value, void *field) {
  copy_string(field, PATH_MAX, value);
  return true;
}

/* A shell expands "~", but an env file or a quoted value does not. */
bool parse_path(const char *value, void *field) {
  const char *home = getenv("HOME");
  if (value[0] != '~' || (value[1] && value[1] != '/'))
    return parse_text(value, field);
  char path[PATH_MAX];
  return home && *home && join_path(path, home, value + 1 + (value[1] == '/')) &&
         parse_text(path, field);
}

bool parse_run_id(const char *value, void *field) {
  return strlen(value) <= 100 && parse_text(value, field);
}

bool parse_check_mode(const char *value, void *field) {
  static const char *const lists[] = {[CHECK_REPORT] = "report",
                                      [CHECK_STOP] = ("stop|" YES),
                                      [CHECK_STRICT] = "strict",
                                      [CHECK_OFF] = NO};
  return choose(value, lists, ARRAY_LENGTH(lists), field);
}

bool parse_scan_mode(const char *value, void *field) {
  static const char *const lists[] = {
      [SCAN_ALL] = "all", [SCAN_SINKS] = "sinks|sink", [SCAN_GUARD] = "guard"};
  return choose(value, lists, ARRAY_LENGTH(lists), field);
}

bool parse_severity(const char *value, void *field) {
  static const char *const lists[] = {"0|info", "1|warning|warn", "2|error", "3|fatal"};
  return choose(value, lists, ARRAY_LENGTH(lists), field);
}

static bool read_level(const char **cursor, int *level) {
  uint64_t number;
  if (!read_number(cursor, &number) || number > 1000)
    return false;
  *level = (int)number;
  return true;
}

bool parse_level(const char *value, void *field) {
  int level;
  if (!read_level(&value, &level) || *value)
    return false;
  *(int *)field = level;
  return true;
}

bool parse_size(const char *value, void *field) {
  /* MB is decimal and MiB binary. A bare letter is binary, as in du and Slurm. */
  static const struct {
    const char *spellings;
    uint64_t bytes;
  } units[] = {{"|b|bytes", 1},       {"kb", 1000},          {"k|ki|kib", 1 << 10},
               {"mb", 1000000},       {"m|mi|mib", 1 << 20}, {"gb", 1000000000},
               {"g|gi|gib", 1 << 30}, {"tb", 1000000000000}, {"t|ti|tib", (uint64_t)1 << 40}};
  uint64_t whole, thousandths = 0;
  if (!read_number(&value, &whole))
    return false;
  if (*value == '.') {
    value++;
    for (uint64_t weight = 100; isdigit((unsigned char)*value); weight /= 10)
      thousandths += weight * (*value++ - '0');
  }
  for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
    if (is_one_of(skip_spaces(value), units[i].spellings) && whole < INT64_MAX / units[i].bytes) {
      *(uint64_t *)field = whole * units[i].bytes + thousandths * units[i].bytes / 1000;
      return true;
    }
  }
  return false;
}

bool parse_size_cap(const char *value, void *field) {
  uint64_t bytes;
  if (!parse_size(value, &bytes) || bytes < OPTION_MIN_MAX_SIZE)
    return false;
  *(uint64_t *)field = bytes;
  return true;
}

bool parse_step_window(const char *value, void *field) {
  static const char en_dash[] = "\xe2\x80\x93"; /* what a word processor makes of '-' */
  struct step_window window = {0, UINT64_MAX};
  if (is_one_of(value, "none")) {
    window.first = UINT64_MAX;
  } else if (!is_one_of(value, "all")) {
    if (!read_number(&value, &window.first))
      return false;
    if (*value == '-' || starts_with(value, en_dash)) {
      value += *value == '-' ? 1 : strlen(en_dash);
      if (*value && !read_number(&value, &window.last))
        return false;
    } else {
      window.last = window.first;
    }
    if (*value || window.last < window.first)
      return false;
  }
  *(struct step_window *)field = window;
  return true;
}

bool parse_vmodules(const char *value, void *field) {
  struct vmodules parsed = {0};
  while (*(value += strspn(value, ", \t"))) {
    size_t length = strcspn(value, "=, \t");
    if (parsed.count == OPTION_MAX_VMODULES || !length || length >= sizeof parsed.rules[0].pattern)
      return false;
    for (size_t i = 0; i < length; i++)
      parsed.rules[parsed.count].pattern[i] = (char)tolower((unsigned char)value[i]);
    value = skip_spaces(value + length);
    if (*value++ != '=' || !read_level(&value, &parsed.rules[parsed.count++].level))
      return false;
    if (*value && *value != ',')
      return false;
  }
  *(struct vmodules *)field = parsed;
  return true;
}
