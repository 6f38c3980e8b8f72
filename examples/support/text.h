/* A text as a sequence of tokens, one for each distinct byte. */
#ifndef EXAMPLES_SUPPORT_TEXT_H
#define EXAMPLES_SUPPORT_TEXT_H

#include <stdint.h>

typedef struct token_text {
  unsigned char *tokens;
  int64_t length;
  int vocabulary;
  unsigned char byte_of_token[256];
} token_text;

/* Reads a file, gzipped or not, or for NULL takes a built-in story. Dies unless it is a text of at
 * least `shortest` bytes. */
token_text text_load(const char *path, int64_t shortest);
void text_free(token_text *text);

/* Shows control characters as '?', so that a sample cannot upset a terminal. */
void text_print_token(const token_text *text, int32_t token);

#endif
