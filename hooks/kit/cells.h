/* The cells of a notebook. IPython compiles each under a made-up file name, and keeps its text only
 * in memory. */
#ifndef HOOKS_KIT_CELLS_H
#define HOOKS_KIT_CELLS_H

#include "agent/api/names.h"
#include "hooks/kit/api.h"

#include <stdatomic.h>

/* Part of the key of each site, since a cell that is run again has a new number. */
extern _Atomic uint64_t python_cells_run;

/* From the audit event `exec`. */
void python_note_exec(py_object *audit_arguments);
/* Gives a frame of a cell the file name "<cell 3>", and its text. Needs no GIL. */
void python_name_cell(struct agent_frame *frame);

#endif
