/* torch.distributed: this process's rank, and the name of the group that a collective is on. */
#ifndef HOOKS_TORCH_GROUPS_H
#define HOOKS_TORCH_GROUPS_H

#include "agent/api/names.h"
#include "hooks/torch/layout.h"

/* Needs the GIL. Returns false until torch.distributed has been imported. */
bool groups_watch(void);
/* From an op's argument, which is a process group or its name. 0 if it is not known. */
agent_name groups_name_of(const struct value *argument);

#endif
