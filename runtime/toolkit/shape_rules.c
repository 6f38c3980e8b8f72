/* Checks of shapes, with named axes. */
#include "runtime/toolkit/toolkit.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

struct axis {
  const char *name;
  int length;
  size_t rule;
  int index;
  int64_t size;
};

struct parsed_rule {
  struct axis axes[TFC_MAX_RANK];
  int count;
  bool is_open; /* it starts with ... */
};

static bool parse_rule(context *cx, const char *text, struct parsed_rule *parsed) {
  *parsed = (struct parsed_rule){0};
  for (const char *at = text + strspn(text, " "); *at;) {
    int length = (int)strspn(at, NAME_CHARACTERS);
    bool is_number = isdigit((unsigned char)*at);
    if (!parsed->count && !parsed->is_open && !strncmp(at, "...", 3)) {
      parsed->is_open = true;
      length = 3;
    } else if (length && parsed->count < TFC_MAX_RANK &&
               (!is_number || (int)strspn(at, "0123456789") == length))
      parsed->axes[parsed->count++] = (struct axis){at, length, 0, 0, 0};
    else
      length = 0;
    const char *end = at + length + strspn(at + length, " ");
    if (!length || (*end && *end != ','))
      return fail(
          cx, TFC_ERROR_ARGUMENT,
          "cannot read \"%.200s\" at character %d; list up to %d axes, as in \"batch,28,_\"", text,
          (int)(end - text) + 1, TFC_MAX_RANK);
    at = *end ? end + 1 + strspn(end + 1, " ") : end;
  }
  return true;
}

typedef struct {
  char text[sizeof(shape_text) + 140];
} description;

static description describe(const tfc_shape_rule *rules, size_t index) {
  description result;
  const tfc_tensor *x = rules[index].tensor;
  if (x->name)
    snprintf(result.text, sizeof result.text, "%.120s %s", x->name, SHAPE_TEXT(x->shape));
  else
    snprintf(result.text, sizeof result.text, "tensor %zu %s", index + 1, SHAPE_TEXT(x->shape));
  return result;
}

static void check_axis(context *cx, const tfc_shape_rule *rules, const struct axis *axis,
                       const struct axis *known, size_t known_count) {
  if (isdigit((unsigned char)*axis->name) && strtoll(axis->name, NULL, 10) != axis->size)
    fail_check(cx, NULL, NULL, "axis %d of %s is %" PRId64 ", not %.*s", axis->index,
               describe(rules, axis->rule).text, axis->size, axis->length, axis->name);
  if (cx->status != TFC_OK || (axis->length == 1 && *axis->name == '_'))
    return;
  for (const struct axis *first = known; first < known + known_count; first++) {
    if (first->length != axis->length || strncmp(first->name, axis->name, axis->length) != 0)
      continue;
    if (first->size != axis->size)
      fail_check(cx, NULL, NULL,
                 "axis %d of %s is %" PRId64 ", but axis %d of %s fixed %.*s at %" PRId64,
                 axis->index, describe(rules, axis->rule).text, axis->size, first->index,
                 describe(rules, first->rule).text, axis->length, axis->name, first->size);
    return;
  }
}

tfc_status tfc_assert_shapes_at(const tfc_site *site, const tfc_shape_rule *rules, size_t count) {
  context cx = CONTEXT(site);
  struct axis *known = rules ? allocate_record(&cx, (count * TFC_MAX_RANK + 1) * sizeof *known)
                             : fail_on_null(&cx, "the list of rules");
  size_t known_count = 0;
  for (size_t i = 0; rules && known && i < count && cx.status == TFC_OK; i++) {
    struct parsed_rule parsed;
    if (!rules[i].axes)
      fail_on_null(&cx, "a list of axes");
    if (!rules[i].axes || !need_tensor(&cx, rules[i].tensor) ||
        !parse_rule(&cx, rules[i].axes, &parsed))
      break;
    const tfc_shape *shape = &rules[i].tensor->shape;
    int skipped = shape->rank - parsed.count;
    if (skipped < 0 || (skipped && !parsed.is_open))
      fail_check(&cx, NULL, NULL, "%s has rank %d, which does not fit \"%.200s\"",
                 describe(rules, i).text, shape->rank, rules[i].axes);
    for (int at = 0; at < parsed.count && cx.status == TFC_OK; at++) {
      struct axis axis = parsed.axes[at];
      axis.rule = i;
      axis.index = skipped + at;
      axis.size = shape->dims[skipped + at];
      check_axis(&cx, rules, &axis, known, known_count);
      known[known_count++] = axis;
    }
  }
  free(known);
  return context_end(&cx);
}
