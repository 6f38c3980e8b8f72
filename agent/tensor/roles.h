/* What storages are for, as hooks have said. Exact, and without a lock. */
#ifndef AGENT_TENSOR_ROLES_H
#define AGENT_TENSOR_ROLES_H

#include "agent/api/events.h"

/* The role that the op gives the view, failing that the role of its storage. */
static inline enum agent_role role_in_op(const struct agent_view *view) {
  return view->role ? view->role : agent_role_of(view, NULL);
}

/* For an output whose notes have been started. */
static inline bool updates_state(const struct agent_view *output) {
  return output->notes.role >= AGENT_ROLE_WEIGHT && output->notes.role <= AGENT_ROLE_BUFFER;
}

static inline bool output_is_sink(const struct agent_view *output) {
  return updates_state(output) || output->flags & AGENT_VIEW_RESULT;
}

/* The host's name for the tensor, failing that the name of its role, or 0. */
agent_name name_of_tensor(const struct agent_op *op, const struct agent_view *view);

#endif
