/* Tells from the Python stack that a checkpoint is being loaded, and from which file. */
#ifndef HOOKS_KIT_CHECKPOINTS_H
#define HOOKS_KIT_CHECKPOINTS_H

#include "agent/api/names.h"
#include "hooks/kit/api.h"

/* From the audit event `open`. */
void python_note_open(py_object *audit_arguments);
/* "the checkpoint model.pt", or 0 if this thread loads none. Needs no GIL. */
agent_name python_checkpoint_being_loaded(void);

#endif
