#include "common/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

struct text text_over(char *buffer, size_t capacity) {
  buffer[0] = '\0';
  return (struct text){buffer, 0, capacity};
}

struct text text_scratch(void) {
  static char buffers[16][2048];
  static unsigned uses;
  return text_over(buffers[uses++ % 16], sizeof buffers[0]);
}

static void add_bytes(struct text *text, const char *bytes, size_t size) {
  size_t room = text->capacity - 1 - text->length;
  if (size > room)
    size = room;
  memcpy(text->data + text->length, bytes, size);
  text->length += size;
  text->data[text->length] = '\0';
}

void text_add(struct text *text, const char *string) {
  add_bytes(text, string, strlen(string));
}

void text_vaddf(struct text *text, const char *format, va_list arguments) {
  size_t room = text->capacity - text->length;
  int wanted = vsnprintf(text->data + text->length, room, format, arguments);
  if (wanted > 0)
    text->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
}

void text_addf(struct text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_vaddf(text, format, arguments);
  va_end(arguments);
}

size_t utf8_length(const char *string) {
  const unsigned char *byte = (const unsigned char *)string;
  if (byte[0] < 0x80)
    return 1;
  if (byte[0] < 0xc2 || byte[0] > 0xf4)
    return 0;
  size_t length = byte[0] < 0xe0 ? 2 : byte[0] < 0xf0 ? 3 : 4;
  uint32_t code = byte[0] & (0x7f >> length);
  for (size_t i = 1; i < length; i++) {
    if ((byte[i] & 0xc0) != 0x80)
      return 0;
    code = code << 6 | (byte[i] & 0x3f);
  }
  bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  return overlong || (code >= 0xd800 && code <= 0xdfff) || code > 0x10ffff ? 0 : length;
}

uint32_t utf8_control(const char *string) {
  const unsigned char *byte = (const unsigned char *)string;
  size_t length = utf8_length(string);
  uint32_t code = length > 1 ? byte[0] & 0x7f >> length : byte[0];
  for (size_t i = 1; i < length; i++)
    code = code << 6 | (byte[i] & 0x3f);
  bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return length && (code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders) ? code : 0;
}

/* The length of the character at `string` if a terminal shows it as text, else 0. */
static size_t printable_length(const char *string) {
  return utf8_control(string) ? 0 : utf8_length(string);
}

static void add_hex_escape(struct text *text, char byte) {
  static const char digits[] = "0123456789abcdef";
  char escape[] = {'\\', 'x', digits[(byte >> 4) & 15], digits[byte & 15]};
  add_bytes(text, escape, sizeof escape);
}

void text_add_escaped(struct text *text, const char *string) {
  while (*string) {
    size_t length = printable_length(string);
    if (length)
      add_bytes(text, string, length);
    else if (*string == '\t')
      text_add(text, "    ");
    else if (utf8_control(string) > 0xff && (length = utf8_length(string)))
      text_addf(text, "\\u%04" PRIx32, utf8_control(string));
    else
      add_hex_escape(text, *string);
    string += length ? length : 1;
  }
}

void text_add_shell_word(struct text *text, const char *string) {
  static const char plain[] =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
  if (*string && !string[strspn(string, plain)]) {
    text_add(text, string);
    return;
  }
  text_add(text, "'");
  while (*string) {
    size_t length = printable_length(string);
    if (*string == '\'') {
      text_add(text, "'\\''");
    } else if (length) {
      add_bytes(text, string, length);
    } else {
      text_add(text, "'$'");
      add_hex_escape(text, *string);
      text_add(text, "''");
    }
    string += length ? length : 1;
  }
  text_add(text, "'");
}

void text_add_count(struct text *text, uint64_t count) {
  char digits[32], *at = digits + sizeof digits;
  for (int place = 0; place == 0 || count; place++, count /= 10) {
    if (place && place % 3 == 0)
      *--at = ',';
    *--at = (char)('0' + count % 10);
  }
  add_bytes(text, at, digits + sizeof digits - at);
}

void text_add_counted(struct text *text, uint64_t count, const char *noun) {
  text_add_count(text, count);
  text_addf(text, " %s%s", noun, count == 1 ? "" : "s");
}

void text_add_number(struct text *text, double number) {
  if (!isfinite(number)) {
    text_add(text, isnan(number) ? "NaN" : number < 0 ? "-Inf" : "Inf");
    return;
  }
  char digits[40];
  snprintf(digits, sizeof digits, "%.5g", number == 0 ? 0 : number);
  char *comma = strchr(digits, ',');
  if (comma)
    *comma = '.';
  text_add(text, digits);
}

static void add_scaled(struct text *text, double amount, const char *const units[4]) {
  int unit = 0;
  for (; unit < 3 && amount >= 999.5; unit++)
    amount /= 1000;
  int decimals = !unit || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
  text_addf(text, "%.*f %s", decimals, amount, units[unit]);
}

void text_add_duration(struct text *text, double ns) {
  add_scaled(text, ns, (const char *[]){"ns", "us", "ms", "s"});
}

void text_add_size(struct text *text, double bytes) {
  add_scaled(text, bytes, (const char *[]){"B", "kB", "MB", "GB"});
}

void text_add_list(struct text *text, const int64_t *values, size_t count) {
  text_add(text, "[");
  for (size_t i = 0; i < count; i++)
    text_addf(text, "%s%" PRId64, i ? ", " : "", values[i]);
  text_add(text, "]");
}

void copy_string(char *destination, size_t capacity, const char *source) {
  struct text text = text_over(destination, capacity);
  text_add(&text, source ? source : "");
}

const char *base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

static bool same_letter(char a, char b) {
  return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Two letters that are swapped count as one mistake. */
size_t edit_distance(const char *a, const char *b) {
  enum { LONGEST = 63 };
  uint8_t table[LONGEST + 1][LONGEST + 1];
  size_t a_length = strnlen(a, LONGEST), b_length = strnlen(b, LONGEST);
  for (size_t i = 0; i <= a_length; i++)
    for (size_t j = 0; j <= b_length; j++) {
      size_t best = i + j;
      if (i && j)
        best = table[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
      if (i && table[i - 1][j] < best)
        best = table[i - 1][j] + 1;
      if (j && table[i][j - 1] < best)
        best = table[i][j - 1] + 1;
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]) &&
          table[i - 2][j - 2] < best)
        best = table[i - 2][j - 2] + 1;
      table[i][j] = (uint8_t)best;
    }
  return table[a_length][b_length];
}

bool has_word(const char *words, const char *word) {
  size_t length = strlen(word);
  for (const char *at = words; length && (at = strstr(at, word)); at++)
    if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
      return true;
  return false;
}
