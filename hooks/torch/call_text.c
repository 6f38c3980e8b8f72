#include "hooks/torch/call_text.h"

#include "hooks/torch/tensors.h"
#include "hooks/torch/threads.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* The tags run Bool, Tuple, String, Blob, GenericList. */
#define BOOL_TAG (layout.list_tag - 4)
#define STRING_TAG (layout.list_tag - 2)

/* c10::ivalue::ConstantString. In either C++ ABI, a string begins with its characters. */
struct constant_string {
  void *head[2];
  const char *characters;
};

static bool is_string(const void *pointer) {
  struct constant_string string;
  char first;
  int saved_errno = errno;
  bool is_valid = peek(pointer, &string, sizeof string) && peek(string.characters, &first, 1);
  errno = saved_errno;
  return is_valid;
}

/* Only an op's first is kept. They are short, such as "tanh" or "bij,bjk->bik". */
__attribute__((noinline)) static bool keep_string(struct kept_arguments *kept,
                                                  const struct constant_string *string) {
  static _Atomic enum { UNTRIED, READABLE, UNREADABLE } strings;
  if (strings == UNTRIED)
    strings = is_string(string) ? READABLE : UNREADABLE;
  if (strings != READABLE || kept->string[0] ||
      strnlen(string->characters, sizeof kept->string) == sizeof kept->string)
    return false;
  COPY_STRING(kept->string, string->characters);
  return true;
}

static bool keep_values(struct kept_arguments *kept, struct values values) {
  for (const struct value *value = values.begin; value < values.end; value++) {
    if (kept->count == ARRAY_LENGTH(kept->values))
      return false;
    struct value *copy = &kept->values[kept->count++];
    *copy = *value;
    if (value->tag == STRING_TAG) {
      copy->boolean = keep_string(kept, (const void *)value->tensor);
    } else if (value->tag == layout.list_tag) {
      copy->integer = value->list->items.end - value->list->items.begin;
      if (!keep_values(kept, value->list->items))
        return false;
    }
  }
  return true;
}

void call_keep_arguments(struct kept_arguments *kept, struct values arguments, bool outlive_op) {
  kept->count = 0;
  kept->string[0] = '\0';
  kept->has_live_tensors = outlive_op;
  kept->argument_count = keep_values(kept, arguments) ? arguments.end - arguments.begin : 0;
}

static void add_string(struct text *json, const char *string) {
  text_add(json, "\"");
  for (; *string; string++)
    text_addf(json, *string >= ' ' && *string != '"' && *string != '\\' ? "%c" : "\\u%04x",
              (unsigned char)*string);
  text_add(json, "\"");
}

/* JSON has no NaN, and a locale may have a decimal comma, so a number goes by its bits. */
static void add_real(struct text *json, double number) {
  uint64_t bits;
  memcpy(&bits, &number, sizeof bits);
  text_addf(json, "{\"bits\": \"%016" PRIx64 "\"}", bits);
}

struct writing {
  const struct agent_op *op;
  const struct kept_arguments *kept;
  const struct value *next;
  uint32_t next_input;
};

static void add_tensor(struct text *json, struct writing *writing, const struct tensor *tensor) {
  const struct agent_op *op = writing->op;
  double number;
  if (writing->next_input < op->input_count && op->inputs[writing->next_input].handle == tensor)
    text_addf(json, "{\"input\": %" PRIu32 "}", writing->next_input++);
  else if (!writing->kept->has_live_tensors || tensor_form(tensor) == TENSOR_NOTHING)
    text_add(json, "null");
  else if (tensor_form(tensor) == TENSOR_DENSE && tensor_as_number(tensor, &number))
    add_real(json, number);
  else
    text_add(json, "{}");
}

static void add_values(struct text *json, struct writing *writing, int64_t count) {
  text_add(json, "[");
  for (int64_t i = 0; i < count; i++) {
    const struct value *value = writing->next++;
    text_add(json, i ? ", " : "");
    if (value->tag == layout.tensor_tag)
      add_tensor(json, writing, value->tensor);
    else if (value->tag == layout.list_tag)
      add_values(json, writing, value->integer);
    else if (value->tag == layout.real_tag)
      add_real(json, value->real);
    else if (value->tag == layout.integer_tag)
      text_addf(json, "%" PRId64, value->integer);
    else if (value->tag == BOOL_TAG)
      text_add(json, value->boolean ? "true" : "false");
    else if (value->tag == STRING_TAG && value->boolean)
      add_string(json, writing->kept->string);
    else
      text_add(json, "null");
  }
  text_add(json, "]");
}

void call_write_json(const struct agent_op *op, struct text *json) {
  const struct torch_thread *thread = op->context;
  const struct kept_arguments *kept = thread ? &thread->call.arguments : NULL;
  if (kept && op == &thread->call.op && kept->argument_count)
    add_values(json, &(struct writing){op, kept, kept->values, 0}, kept->argument_count);
}
