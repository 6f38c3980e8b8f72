#include "hooks/torch/groups.h"

#include "agent/api/process.h"
#include "common/base/memo.h"
#include "hooks/kit/frames.h"
#include "hooks/kit/patches.h"
#include "hooks/torch/threads.h"

#include <errno.h>
#include <string.h>

#define MODULE "torch.distributed.distributed_c10d"

/* By the address of a c10d::ProcessGroup, and by the hash of its name. */
static struct memo names;

/* ---- The Python side ---- */

/* An instance of a pybind11 class starts with the address of its C++ object. */
static void note_group(py_object *group, py_object *name) {
  const char *text = py_string(name);
  uintptr_t address;
  if (!text || !group || !peek(py_body(group), &address, sizeof address))
    return;
  has_process_group = true;
  memo_put(&names, address, agent_name_of(text));
  memo_put(&names, hash_bytes(text, strlen(text)), agent_name_of(text));
}

/* Negative if the group cannot say. Its methods are C++, so no Python code runs. */
static long ask(py_object *group, const char *method) {
  py_object *answer = py.PyObject_CallMethod(group, method, NULL);
  long number = py_is(answer, PY_INT) ? py.PyLong_AsLong(answer) : -1;
  py.Py_DecRef(answer);
  py.PyErr_Clear();
  return number;
}

static void note_default_group(py_object *group) {
  long rank = group && group != py.none ? ask(group, "rank") : -1;
  long size = rank >= 0 ? ask(group, "size") : -1;
  if (size > 0)
    agent_set_rank((uint32_t)rank, (uint32_t)size);
}

static patch_wrapper register_group, set_default_group, wait_for_work;
static struct patch wait_patch = {MODULE, "Work", "wait", .wrapper = wait_for_work};
static struct patch register_patch = {MODULE, NULL, "_register_process_group",
                                      .wrapper = register_group};
static struct patch default_patch = {MODULE, NULL, "_update_default_pg",
                                     .wrapper = set_default_group};

static py_object *register_group(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  note_group(py_item(arguments, 1), py_item(arguments, 0));
  return patch_call(&register_patch, arguments, keywords);
}

static py_object *set_default_group(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  note_default_group(py_item(arguments, 0));
  return patch_call(&default_patch, arguments, keywords);
}

static py_object *wait_for_work(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  struct torch_thread *thread = this_thread();
  struct python_frame frame;
  if (!thread || !python_innermost_frame(&frame))
    return patch_call(&wait_patch, arguments, keywords);
  bool was_in_collective = thread->is_in_collective;
  const char *outer_frame = thread->waiting_frame;
  thread->is_in_collective = true;
  thread->waiting_frame = frame.record;
  py_object *result = patch_call(&wait_patch, arguments, keywords);
  thread->is_in_collective = was_in_collective;
  thread->waiting_frame = outer_frame;
  return result;
}

bool groups_watch(void) {
  if (default_patch.original || !patch_apply(&default_patch))
    return default_patch.original;
  patch_apply(&register_patch);
  patch_apply(&wait_patch);
  /* A job that `tfc attach` has joined has its groups already. */
  py_object *existing = py_global(MODULE, "_pg_names"), *group, *name;
  for (ssize_t i = 0; py_is(existing, PY_DICT) && py.PyDict_Next(existing, &i, &group, &name);)
    note_group(group, name);
  note_default_group(py_own_attribute(py_global(MODULE, "_world"), "_default_pg"));
  return true;
}

/* ---- The dispatcher's side ---- */

/* What the values of each tag are. A layout is believed once it has led to a known group. */
enum { UNTRIED, UNKNOWN, STRING, FIRST_SLOTS_OFFSET = 16, LAST_SLOTS_OFFSET = 128 };
static _Atomic uint8_t layouts[64];

/* c10::ivalue::ConstantString */
struct constant_string {
  void *head[2];
  const char *characters;
  size_t length;
};

static bool is_known_name(const void *pointer) {
  struct constant_string string;
  char text[256];
  return peek(pointer, &string, sizeof string) && string.length <= sizeof text &&
         peek(string.characters, text, string.length) &&
         memo_find(&names, hash_bytes(text, string.length));
}

/* A c10::ivalue::Object has a vector of slots, and that of a custom class holds only its address.
 */
static bool has_known_group_at(const char *pointer, size_t offset) {
  struct values slots;
  struct value slot;
  return peek(pointer + offset, &slots, sizeof slots) && slots.end == slots.begin + 1 &&
         peek(slots.begin, &slot, sizeof slot) && memo_find(&names, (uintptr_t)slot.tensor);
}

static uint8_t learn_layout(const void *pointer) {
  int saved_errno = errno;
  uint8_t found = is_known_name(pointer) ? STRING : UNKNOWN;
  for (size_t offset = FIRST_SLOTS_OFFSET; found == UNKNOWN && offset <= LAST_SLOTS_OFFSET;
       offset += 8)
    found = has_known_group_at(pointer, offset) ? offset : UNKNOWN;
  errno = saved_errno;
  return found;
}

agent_name groups_name_of(const struct value *argument) {
  const void *pointer = argument->tensor;
  if (argument->tag >= ARRAY_LENGTH(layouts) || !pointer || memo_is_empty(&names))
    return 0;
  if (layouts[argument->tag] == UNTRIED)
    layouts[argument->tag] = learn_layout(pointer);
  uint8_t found = layouts[argument->tag];
  if (found == STRING) {
    const struct constant_string *string = pointer;
    return memo_find(&names, hash_bytes(string->characters, string->length));
  }
  if (found == UNKNOWN)
    return 0;
  struct values slots = FIELD(struct values, pointer, found);
  return slots.begin < slots.end ? memo_find(&names, (uintptr_t)slots.begin->tensor) : 0;
}
