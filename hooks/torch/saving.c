#include "hooks/torch/saving.h"

#include "agent/api/process.h"
#include "hooks/kit/frames.h"
#include "hooks/kit/patches.h"
#include "hooks/torch/host.h"
#include "hooks/torch/tensors.h"

#include <string.h>

#define MAX_DEPTH 6

/* Data sets and predictions are saved too, and may well hold NaN. */
static bool is_state(const struct agent_view *view, const char *key, bool is_in_state_dict) {
  const char *last_part = strrchr(key, '.') ? strrchr(key, '.') + 1 : key;
  return is_in_state_dict || agent_role_of(view, NULL) || !strcmp(last_part, "weight") ||
         !strcmp(last_part, "bias");
}

/* Returns false once an exception is on its way. */
static bool check_saved(py_object *object, const char *key, bool is_in_state_dict, int depth) {
  struct agent_view view;
  if (tensor_view(tensor_of_object(object), &view)) {
    char name[300];
    struct text text = TEXT_OVER(name);
    text_addf(&text, "%s in a checkpoint", *key ? key : "a tensor");
    return !view_is_float(&view) || !is_state(&view, key, is_in_state_dict) ||
           !check_in_python(AGENT_SINK_STORED, "torch.save", agent_name_of(name), &view);
  }
  is_in_state_dict |= py_is(object, PY_DICT) && py_own_attribute(object, "_metadata");
  py_object *inner_key, *value;
  for (ssize_t i = 0; depth < MAX_DEPTH && py_is(object, PY_DICT) &&
                      py.PyDict_Next(object, &i, &inner_key, &value);)
    if (!check_saved(value,
                     py_is(inner_key, PY_STR) && py_string(inner_key) ? py_string(inner_key) : key,
                     is_in_state_dict, depth + 1))
      return false;
  return true;
}

/* Afterwards, since torch.save has emptied the file by now, and must be let finish. */
static py_object *save_and_check(const struct patch *patch, py_object *arguments,
                                 py_object *keywords) {
  py_object *result = patch_call(patch, arguments, keywords);
  if (result && agent_is_recording()) {
    check_saved(py_item(arguments, 0), "", false, 0);
    py.PyErr_Clear();
  }
  return result;
}

static struct patch patches[3];

#define WRAPPER(index)                                                                             \
  static py_object *wrapper_##index(py_object *unused, py_object *arguments,                       \
                                    py_object *keywords) {                                         \
    (void)unused;                                                                                  \
    return save_and_check(&patches[index], arguments, keywords);                                   \
  }
WRAPPER(0)
WRAPPER(1)
WRAPPER(2)

/* Inner functions, since programs take the outer ones by name as soon as they exist. */
static struct patch patches[] = {
    {"torch.serialization", .name = "_save", .wrapper = wrapper_0},
    {"safetensors.torch", .name = "_flatten", .wrapper = wrapper_1},
    {"safetensors.torch", .name = "_flatten_as_ptr", .wrapper = wrapper_2}};

void saving_watch(void) {
  for (size_t i = 0; i < ARRAY_LENGTH(patches); i++)
    patch_apply(&patches[i]);
}
