/* Writes JSON to a stream. Inside an object, give each value's key; elsewhere pass NULL. */
#ifndef REPORT_FORMATS_JSON_H
#define REPORT_FORMATS_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
  FILE *out;
  bool is_compact; /* on one line */
  bool is_brief;   /* for a page: long lists are cut short */
  int depth;
  bool has_value; /* in the object or array that is open */
};

/* `bracket` is { or [, and } or ]. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
void json_null(struct json *json, const char *key);
void json_bool(struct json *json, const char *key, bool value);
void json_count(struct json *json, const char *key, uint64_t value);
/* Non-finite numbers become "nan", "inf" and "-inf". */
void json_number(struct json *json, const char *key, double value);
void json_rounded(struct json *json, const char *key, double value); /* to 4 digits */
/* Bytes that are not UTF-8 become U+FFFD, and a compact text can stand inside <script>. The second
 * gives null for NULL and "". */
void json_string(struct json *json, const char *key, const char *value);
void json_optional(struct json *json, const char *key, const char *value);
void json_integers(struct json *json, const char *key, const int64_t *values, size_t count);

#endif
