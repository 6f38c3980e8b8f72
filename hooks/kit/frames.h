/* Reads the calling thread's own Python frames, with or without the GIL: they cannot change while
 * the thread is in native code. Waiting for the GIL inside an op could deadlock. */
#ifndef HOOKS_KIT_FRAMES_H
#define HOOKS_KIT_FRAMES_H

#include "common/base/text.h"
#include "hooks/kit/api.h"

struct python_frame {
  const char *record; /* the interpreter's own */
  py_object *code;
};

/* Learns the interpreter's layouts, if it has not yet. Needs the GIL, and an import under way. */
void python_frames_learn(void);
bool python_frames_known(void);

/* False if this thread runs no Python, or the interpreter is unknown or shutting down. */
bool python_innermost_frame(struct python_frame *frame);
/* Moves to the caller. False at the outermost frame. */
bool python_outer_frame(struct python_frame *frame);
/* Moves outwards, if need be, to a frame that runs `code`. False if there is none. */
bool python_seek_frame(struct python_frame *frame, const py_object *code);

/* Tells this call stack, from `frame` outwards, from all others. */
uint64_t python_stack_key(struct python_frame frame, bool (*is_last)(const struct python_frame *));
uint64_t python_code_key(const struct python_frame *frame);
/* 0 for the interpreter's own glue, which has no source. */
uint32_t python_frame_line(const struct python_frame *frame);
py_object *python_frame_file(const struct python_frame *frame);
py_object *python_frame_function(const struct python_frame *frame);
/* Borrowed, and NULL if unbound. Arguments come first. The caller must know that the code has that
 * many variables; one that an inner function captures is a cell. */
py_object *python_frame_variable(const struct python_frame *frame, size_t index);

/* The same, looking inside a cell. */
py_object *python_frame_argument(const struct python_frame *frame, size_t index);

/* Adds a str as UTF-8. Bytes of a path that Python could not decode come back as they were. */
void python_add_string(struct text *text, const py_object *string);

#endif
