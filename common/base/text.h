/* Builds text in a buffer that the caller owns. What does not fit is cut; the text always ends
 * in a NUL. */
#ifndef COMMON_BASE_TEXT_H
#define COMMON_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct text {
  char *data;
  size_t length, capacity;
};

struct text text_over(char *buffer, size_t capacity);
#define TEXT_OVER(array) text_over(array, sizeof(array))

void text_add(struct text *text, const char *string);
void text_addf(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_vaddf(struct text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
/* For text from outside: control characters and invalid UTF-8 become \xNN. */
void text_add_escaped(struct text *text, const char *string);
/* As one word of a shell command. */
void text_add_shell_word(struct text *text, const char *string);
/* 1,280 */
void text_add_count(struct text *text, uint64_t count);
/* "1 step", "1,500 steps" */
void text_add_counted(struct text *text, uint64_t count, const char *noun);
/* NaN, Inf, -Inf or a few digits, with a decimal point whatever the locale. */
void text_add_number(struct text *text, double number);
/* 1.50 ms, 12.0 MB */
void text_add_duration(struct text *text, double ns);
void text_add_size(struct text *text, double bytes);
/* [17, 4] */
void text_add_list(struct text *text, const int64_t *values, size_t count);

/* Makes a string with a text_add_ function, as in TEXT_OF(text_add_count, 1280). The string lasts
 * for the next 15 uses. It is for the tfc command, which has one thread. */
#define TEXT_OF(add, ...)                                                                          \
  __extension__({                                                                                  \
    struct text scratch_ = text_scratch();                                                         \
    add(&scratch_, __VA_ARGS__);                                                                   \
    (const char *)scratch_.data;                                                                   \
  })
struct text text_scratch(void);

/* The length of the valid UTF-8 character at `string`, or 0 if there is none. */
size_t utf8_length(const char *string);
/* The code of the character if a terminal would act on it, or reorder text for it; else 0. */
uint32_t utf8_control(const char *string);
/* Copies as much as fits. A NULL source counts as empty. */
void copy_string(char *destination, size_t capacity, const char *source);
#define COPY_STRING(array, source) copy_string(array, sizeof(array), source)
const char *base_name(const char *path);
static inline bool starts_with(const char *string, const char *prefix) {
  return !strncmp(string, prefix, strlen(prefix));
}
/* Whether `word` is one of `words`, which are separated by spaces. */
bool has_word(const char *words, const char *word);
/* How many single-character edits separate two words, ignoring case. For "did you mean". */
size_t edit_distance(const char *a, const char *b);

#endif
