#include "report/formats/json.h"

#include "common/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void start_value(struct json *json, const char *key) {
  if (json->depth && json->is_compact)
    fputs(json->has_value ? "," : "", json->out);
  else if (json->depth)
    fprintf(json->out, "%s\n%*s", json->has_value ? "," : "", json->depth, "");
  if (key)
    fprintf(json->out, json->is_compact ? "\"%s\":" : "\"%s\": ", key);
  json->has_value = true;
}

void json_open(struct json *json, const char *key, char bracket) {
  start_value(json, key);
  fputc(bracket, json->out);
  json->depth++;
  json->has_value = false;
}

void json_close(struct json *json, char bracket) {
  json->depth--;
  if (json->has_value && !json->is_compact)
    fprintf(json->out, "\n%*s", json->depth, "");
  fprintf(json->out, "%c%s", bracket, json->depth ? "" : "\n");
  json->has_value = true;
}

void json_null(struct json *json, const char *key) {
  start_value(json, key);
  fputs("null", json->out);
}

void json_bool(struct json *json, const char *key, bool value) {
  start_value(json, key);
  fputs(value ? "true" : "false", json->out);
}

void json_count(struct json *json, const char *key, uint64_t value) {
  start_value(json, key);
  fprintf(json->out, "%" PRIu64, value);
}

void json_number(struct json *json, const char *key, double value) {
  if (!isfinite(value)) {
    json_string(json, key, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    return;
  }
  char digits[32];
  snprintf(digits, sizeof digits, "%.15g", value);
  if (strtod(digits, NULL) != value)
    snprintf(digits, sizeof digits, "%.17g", value);
  start_value(json, key);
  fputs(digits, json->out);
}

void json_rounded(struct json *json, const char *key, double value) {
  if (!isfinite(value)) {
    json_number(json, key, value);
    return;
  }
  start_value(json, key);
  fprintf(json->out, "%.4g", value);
}

void json_string(struct json *json, const char *key, const char *value) {
  start_value(json, key);
  fputc('"', json->out);
  for (size_t length; *value; value += length ? length : 1) {
    const unsigned char *byte = (const unsigned char *)value;
    length = utf8_length(value);
    if (!length)
      fputs("\\ufffd", json->out);
    else if (*byte == '"' || *byte == '\\')
      fprintf(json->out, "\\%c", *byte);
    else if (utf8_control(value) || (*byte == '<' && json->is_compact))
      fprintf(json->out, "\\u%04" PRIx32, *byte == '<' ? *byte : utf8_control(value));
    else
      fwrite(value, 1, length, json->out);
  }
  fputc('"', json->out);
}

void json_optional(struct json *json, const char *key, const char *value) {
  if (value && *value)
    json_string(json, key, value);
  else
    json_null(json, key);
}

void json_integers(struct json *json, const char *key, const int64_t *values, size_t count) {
  start_value(json, key);
  fputc('[', json->out);
  for (size_t i = 0; i < count; i++)
    fprintf(json->out, "%s%" PRId64, i ? ", " : "", values[i]);
  fputc(']', json->out);
}
