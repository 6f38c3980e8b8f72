#include "examples/support/text.h"

#include "examples/support/cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define MAX_TEXT_BYTES (256 << 20)

static const char story[] =
    "The keeper of the lighthouse counted everything. She counted the steps on the way up, and she "
    "counted them again on the way down. She counted the ships that went north and the ships that "
    "went south, and every night she wrote the numbers in a book.\n"
    "One night the numbers did not add up. The keeper lit the lamp and turned back a page, and "
    "then another page, and then another. Every sum was wrong, because every sum was made from the "
    "sum before it.\n"
    "\"A wrong number has a mother,\" said the keeper, \"and I will find her.\"\n"
    "She read until the sea turned grey. At last she came to a day of fog, when no ship had passed "
    "at all. On that day she had shared the light among no ships, and had written down the share.\n"
    "The keeper laughed, and mended the line, and went up the steps to put out the lamp. She "
    "counted them on the way.\n";

/* Pages of the buffer that the file does not fill are never touched, so they cost nothing. */
static void read_bytes(const char *path, token_text *text) {
  gzFile file = gzopen(path, "rbe");
  if (!file)
    die(EXIT_BAD_INPUT, "cannot open %s: %s; --text takes a text file", path, strerror(errno));
  text->tokens = must_allocate(MAX_TEXT_BYTES + 1, 1);
  text->length = gzread(file, text->tokens, MAX_TEXT_BYTES + 1);
  int code;
  const char *problem = gzerror(file, &code);
  if (code != Z_OK)
    die(EXIT_BAD_INPUT, "cannot read %s; --text takes a text file, gzipped or not", problem);
  gzclose(file);
  if (text->length > MAX_TEXT_BYTES)
    die(EXIT_BAD_INPUT, "%s has over %d MiB; take a part with `head -c`", path,
        MAX_TEXT_BYTES >> 20);
  if (memchr(text->tokens, 0, text->length))
    die(EXIT_BAD_INPUT, "%s has zero bytes, so it is binary or UTF-16; save it as UTF-8", path);
}

/* Drops a UTF-8 byte order mark, and makes every line end a newline. */
static void normalise(token_text *text) {
  unsigned char *bytes = text->tokens;
  int64_t kept = 0;
  for (int64_t i = strncmp((char *)bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; i < text->length; i++)
    if (bytes[i] != '\r' || bytes[i + 1] != '\n')
      bytes[kept++] = bytes[i] == '\r' ? '\n' : bytes[i];
  text->length = kept;
}

token_text text_load(const char *path, int64_t shortest) {
  token_text text = {.length = sizeof story - 1};
  if (path)
    read_bytes(path, &text);
  else
    text.tokens = memcpy(must_allocate(sizeof story, 1), story, sizeof story);
  normalise(&text);
  if (text.length < shortest)
    die(EXIT_BAD_INPUT, "the text has %" PRId64 " bytes; give one of at least %" PRId64,
        text.length, shortest);

  int token_of_byte[256];
  memset(token_of_byte, -1, sizeof token_of_byte);
  for (int64_t i = 0; i < text.length; i++) {
    unsigned char byte = text.tokens[i];
    if (token_of_byte[byte] < 0) {
      token_of_byte[byte] = text.vocabulary;
      text.byte_of_token[text.vocabulary++] = byte;
    }
    text.tokens[i] = token_of_byte[byte];
  }
  return text;
}

void text_free(token_text *text) {
  free(text->tokens);
}

void text_print_token(const token_text *text, int32_t token) {
  unsigned char byte = text->byte_of_token[token];
  putchar(iscntrl(byte) && byte != '\n' && byte != '\t' ? '?' : byte);
}
