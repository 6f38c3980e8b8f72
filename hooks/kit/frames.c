#include "hooks/kit/frames.h"

#include "agent/api/events.h"
#include "common/base/log.h"
#include "common/base/memo.h"

#include <string.h>

#define WORD ((int)sizeof(void *))
#define NOT_FOUND (-1)

/* What every str says of itself. */
struct string {
  ssize_t length;
  const void *characters;
  unsigned bytes_per_character;
  bool is_compact, is_ascii;
};

/* Offsets in bytes. */
static struct layout {
  int thread_frame; /* in a thread state: the innermost frame, or in 3.11 and 3.12 its holder */
  int holder_frame;
  int frame_code, frame_caller, frame_instruction, frame_variables;
  int code_file, code_function, code_instructions;
  int ascii_characters, other_characters;
  int string_state_shift; /* in bits: how many come before the kind of its characters */
  py_object *code_type;
} layout;
static atomic_bool learnt;

static void *pointer_at(const void *base, int offset) {
  return *(void *const *)((const char *)base + offset);
}

/* Since 3.14, a frame keeps tags in the low bits of its references. */
static py_object *reference_at(const void *base, int offset) {
  return (py_object *)((uintptr_t)pointer_at(base, offset) & ~(uintptr_t)3);
}

static bool frames_are_objects(void) {
  return py.minor_version <= 10;
}

/* ---- Reading ---- */

bool python_frames_known(void) {
  return atomic_load_explicit(&learnt, memory_order_acquire);
}

static bool settle_on(struct python_frame *frame, const char *record) {
  for (; record; record = pointer_at(record, layout.frame_caller)) {
    py_object *code = reference_at(record, layout.frame_code);
    if (code && py_type(code) == layout.code_type) {
      *frame = (struct python_frame){record, code};
      return true;
    }
  }
  return false;
}

bool python_innermost_frame(struct python_frame *frame) {
  if (!py.minor_version || py.Py_IsFinalizing())
    return false;
  const void *thread = py.PyGILState_GetThisThreadState();
  if (!thread)
    return false;
  if (!python_frames_known()) {
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&said))
      agent_unwatched("Python source lines (unknown interpreter layout)",
                      "use CPython 3.10 to 3.14");
    return false;
  }
  const char *record = pointer_at(thread, layout.thread_frame);
  if (record && layout.holder_frame != NOT_FOUND)
    record = pointer_at(record, layout.holder_frame);
  return settle_on(frame, record);
}

bool python_outer_frame(struct python_frame *frame) {
  return settle_on(frame, pointer_at(frame->record, layout.frame_caller));
}

bool python_seek_frame(struct python_frame *frame, const py_object *code) {
  while (frame->code != code)
    if (!python_outer_frame(frame))
      return false;
  return true;
}

static int instruction_offset(const struct python_frame *frame) {
  if (frames_are_objects())
    return 2 * *(const int *)(frame->record + layout.frame_instruction);
  /* There each thread may run its own copy of the instructions. */
  if (python_is_free_threaded())
    return py.PyUnstable_InterpreterFrame_GetLasti(frame->record);
  const char *instruction = pointer_at(frame->record, layout.frame_instruction);
  return (int)(instruction - (const char *)frame->code) - layout.code_instructions;
}

py_object *python_frame_file(const struct python_frame *frame) {
  return pointer_at(frame->code, layout.code_file);
}

py_object *python_frame_function(const struct python_frame *frame) {
  return pointer_at(frame->code, layout.code_function);
}

py_object *python_frame_variable(const struct python_frame *frame, size_t index) {
  return reference_at(frame->record, layout.frame_variables + (int)index * WORD);
}

py_object *python_frame_argument(const struct python_frame *frame, size_t index) {
  py_object *value = python_frame_variable(frame, index);
  return value && py_type(value) == py.cell_type ? *(py_object **)py_body(value) : value;
}

uint32_t python_frame_line(const struct python_frame *frame) {
  int line = py.PyCode_Addr2Line(frame->code, instruction_offset(frame));
  return line > 0 ? (uint32_t)line : 0;
}

/* After its head, a str has its length, its hash and then bits of state. */
static struct string read_string(const py_object *object) {
  const ssize_t *words = py_body(object);
  unsigned state = *(const unsigned *)&words[2] >> layout.string_state_shift;
  struct string string = {words[0], NULL, state & 7, state & 8, state & 16};
  /* An instance of a subclass of str points to its characters from where others hold them. */
  string.characters = !string.is_compact
                          ? pointer_at(object, layout.other_characters)
                          : (const char *)object + (string.is_ascii ? layout.ascii_characters
                                                                    : layout.other_characters);
  return string;
}

/* A notebook frees each cell's code and may get the same address for the next. The end of the file
 * name tells them apart. A name shorter than two words takes in constant bytes of its head. */
static uint64_t file_fingerprint(const struct python_frame *frame) {
  struct string file = read_string(python_frame_file(frame));
  uint64_t tail[2];
  if (!file.is_compact)
    return 0;
  memcpy(tail, (const char *)file.characters + file.length * file.bytes_per_character - sizeof tail,
         sizeof tail);
  return tail[0] * 31 + tail[1];
}

uint64_t python_code_key(const struct python_frame *frame) {
  return (uintptr_t)frame->code + file_fingerprint(frame) * 0xD6E8FEB86659FD93U;
}

uint64_t python_stack_key(struct python_frame frame, bool (*is_last)(const struct python_frame *)) {
  uint64_t key = 0;
  do
    key = hash_combine(key, python_code_key(&frame) ^ (uint64_t)instruction_offset(&frame) << 44);
  while (!(is_last && is_last(&frame)) && python_outer_frame(&frame));
  return key;
}

static void add_character(struct text *text, uint32_t character) {
  static const unsigned char lead[] = {0, 0xC0, 0xE0, 0xF0};
  char bytes[5] = {0};
  bool undecoded_byte = character >= 0xDC80 && character <= 0xDCFF;
  int more = undecoded_byte ? 0 : (character >= 0x80) + (character >= 0x800) + (character > 0xFFFF);
  for (int i = more; i > 0; i--, character >>= 6)
    bytes[i] = (char)(0x80 | (character & 0x3F));
  bytes[0] = (char)(lead[more] | character);
  text_add(text, bytes);
}

void python_add_string(struct text *text, const py_object *object) {
  struct string string = read_string(object);
  const void *characters = string.characters;
  if (string.is_ascii) {
    text_add(text, characters);
    return;
  }
  for (ssize_t i = 0; i < string.length; i++)
    add_character(text, string.bytes_per_character == 1   ? ((const uint8_t *)characters)[i]
                        : string.bytes_per_character == 2 ? ((const uint16_t *)characters)[i]
                                                          : ((const uint32_t *)characters)[i]);
}

/* ---- Learning: ask the API about live frames, and find its answers in their memory ---- */

static int find_reference(const void *base, int words, const void *wanted) {
  for (int offset = 0; offset < words * WORD; offset += WORD)
    if ((const void *)reference_at(base, offset) == wanted)
      return offset;
  return NOT_FOUND;
}

/* Borrowed: for attributes that their owner keeps alive. */
static py_object *attribute(py_object *owner, const char *name) {
  py_object *value = py.PyObject_GetAttrString(owner, name);
  py.Py_DecRef(value);
  return value;
}

static long integer_attribute(py_object *owner, const char *name) {
  py_object *value = py.PyObject_GetAttrString(owner, name);
  long integer = value ? py.PyLong_AsLong(value) : NOT_FOUND;
  py.Py_DecRef(value);
  return integer;
}

/* These two borrow as well: a running frame keeps its code and its caller alive. */
static py_object *code_of(py_object *frame) {
  py_object *code = py.PyFrame_GetCode(frame);
  py.Py_DecRef(code);
  return code;
}

static py_object *caller_of(py_object *frame) {
  py_object *caller = py.PyFrame_GetBack(frame);
  py.Py_DecRef(caller);
  return caller;
}

static const char *record_of(py_object *frame) {
  return frames_are_objects() ? (const char *)frame : pointer_at(py_body(frame), WORD);
}

static bool learn_thread(const void *thread, const char *innermost) {
  layout.holder_frame = NOT_FOUND;
  layout.thread_frame = find_reference(thread, 16, innermost);
  const char *stack = __builtin_frame_address(0);
  for (int offset = 0; layout.thread_frame == NOT_FOUND && offset < 16 * WORD; offset += WORD) {
    const char *holder = pointer_at(thread, offset);
    if (holder > stack && holder < stack + (64 << 10) &&
        (layout.holder_frame = find_reference(holder, 2, innermost)) != NOT_FOUND)
      layout.thread_frame = offset;
  }
  return layout.thread_frame != NOT_FOUND;
}

static bool learn_code(py_object *code) {
  py_object *function = attribute(code, "co_name");
  layout.code_type = py_type(code);
  layout.code_instructions = (int)integer_attribute(py_type(code), "__basicsize__");
  int words = layout.code_instructions / WORD;
  layout.code_file = find_reference(code, words, attribute(code, "co_filename"));
  layout.code_function = find_reference(code, words, function);
  layout.ascii_characters = (int)(py.PyUnicode_AsUTF8(function) - (const char *)function);
  layout.other_characters = layout.ascii_characters + (py.minor_version <= 11 ? 3 : 2) * WORD;
  layout.string_state_shift = python_is_free_threaded() && py.minor_version >= 14 ? 8 : 2;
  struct string name = read_string(function);
  return layout.code_file != NOT_FOUND && layout.code_function != NOT_FOUND && name.is_ascii &&
         name.is_compact && name.bytes_per_character == 1;
}

static bool learn_instruction(py_object *frame) {
  struct python_frame read = {record_of(frame), code_of(frame)};
  long expected = integer_attribute(frame, "f_lasti");
  for (int offset = 0; offset < 16 * WORD; offset += WORD) {
    layout.frame_instruction = offset;
    if (instruction_offset(&read) == expected)
      return python_frame_line(&read) == (uint32_t)py.PyFrame_GetLineNumber(frame);
  }
  return false;
}

/* importlib runs each module through _call_with_frames_removed(exec, ...), so that frame's first
 * variable is known. */
static bool learn_frame(py_object *frame) {
  const char *record = record_of(frame);
  py_object *caller = caller_of(frame);
  py_object *exec = py.PyDict_GetItemString(py.PyEval_GetBuiltins(), "exec");
  if (!caller || !exec)
    return false;
  layout.frame_code = find_reference(record, 8, code_of(frame));
  layout.frame_caller = find_reference(record, 8, record_of(caller));
  layout.frame_variables = find_reference(record, frames_are_objects() ? 48 : 12, exec);
  return layout.frame_code != NOT_FOUND && layout.frame_caller != NOT_FOUND &&
         layout.frame_variables != NOT_FOUND && learn_code(code_of(frame)) &&
         learn_instruction(frame);
}

static bool runs_a_module(py_object *frame) {
  const char *function = py.PyUnicode_AsUTF8(attribute(code_of(frame), "co_name"));
  return function && strcmp(function, "_call_with_frames_removed") == 0;
}

void python_frames_learn(void) {
  if (learnt || py.minor_version < 10)
    return;
  void *thread = py.PyGILState_GetThisThreadState();
  py_object *innermost = thread ? py.PyThreadState_GetFrame(thread) : NULL;
  py_object *frame = innermost;
  while (frame && !runs_a_module(frame))
    frame = caller_of(frame);
  if (frame && learn_frame(frame) && learn_thread(thread, record_of(innermost))) {
    learnt = true;
    VLOG("python", 1, "frames of Python 3.%d: code at %d, caller %d, instruction %d, variables %d",
         py.minor_version, layout.frame_code, layout.frame_caller, layout.frame_instruction,
         layout.frame_variables);
  }
  py.Py_DecRef(innermost);
  py.PyErr_Clear();
}
