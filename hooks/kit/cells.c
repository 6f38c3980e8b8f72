#include "hooks/kit/cells.h"

#include "agent/api/events.h"
#include "common/base/memo.h"
#include "hooks/kit/calls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LINE_BYTES 240

struct cell {
  _Atomic(char *) name;
  long number;
  size_t line_count;
  char *lines[];
};

_Atomic uint64_t python_cells_run;
/* By file name, which is a hash of the text. They are never freed, as IPython's are not. */
static struct memo cells;

static struct cell *new_cell(py_object *file) {
  py_object *lines = py_call(py_import("linecache"), "getlines", "(O)", file);
  size_t count = py_length(lines);
  struct cell *cell = agent_needs(calloc(1, sizeof *cell + count * sizeof(char *)));
  for (size_t i = 0; cell && i < count; i++) {
    const char *line = py_text(py_at(lines, (ssize_t)i));
    size_t length = strcspn(line, "\r\n");
    cell->lines[cell->line_count++] =
        strndup(line, length < MAX_LINE_BYTES ? length : MAX_LINE_BYTES);
  }
  return cell;
}

static void note_cell(py_object *file) {
  py_object *shell = py_global("IPython.core.interactiveshell", "InteractiveShell");
  py_object *numbers = py_optional(shell, "_instance.compile._filename_map");
  long number = py_integer(py_call(numbers, "get", "(O)", file));
  uint64_t key = hash_bytes(py_string(file), strlen(py_string(file)));
  struct cell *cell = (struct cell *)memo_find(&cells, key);
  char *name;
  if (!numbers || (cell && cell->number == number) || asprintf(&name, "<cell %ld>", number) < 0)
    return;
  if (!cell && !(cell = new_cell(file))) {
    free(name);
    return;
  }
  cell->number = number;
  cell->name = name;
  memo_put(&cells, key, (uintptr_t)cell);
  python_cells_run++;
  agent_progress(AGENT_PROGRAM_BEGINS, NULL);
}

void python_note_exec(py_object *audit_arguments) {
  size_t mark = py_mark();
  py_object *file = py_optional(py_item(audit_arguments, 0), "co_filename");
  const char *path = py_string(file);
  if (path && (strstr(path, "/ipykernel_") || starts_with(path, "<ipython-input-")))
    note_cell(file);
  py_forgive();
  py_unwind(mark);
}

void python_name_cell(struct agent_frame *frame) {
  const struct cell *cell =
      python_cells_run
          ? (struct cell *)memo_find(&cells, hash_bytes(frame->file, strlen(frame->file)))
          : NULL;
  if (!cell)
    return;
  frame->file = cell->name;
  frame->text = frame->line - 1 < cell->line_count ? cell->lines[frame->line - 1] : NULL;
}
