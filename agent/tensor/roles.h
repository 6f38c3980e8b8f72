/* What storages are for, as hooks have said. Exact, and without a lock. */
#ifndef AGENT_TENSOR_ROLES_H
#define AGENT_TENSOR_ROLES_H

#include "agent/api/events.h"

/* A copy of a weight that outlasts its step is state too, such as an averaged model. The weight may
 * get its role later, and may itself be a copy, so each storage is traced to its first original. */
void roles_note_copy(const struct agent_view *from, const struct agent_view *to);
bool roles_is_lasting_copy(const struct agent_view *view);

/* The role that the op gives the view, failing that the role of its storage. */
static inline enum agent_role role_in_op(const struct agent_view *view) {
  enum agent_role role = view->role ? view->role : agent_role_of(view, NULL);
  return role ? role : roles_is_lasting_copy(view) ? AGENT_ROLE_BUFFER : AGENT_ROLE_NONE;
}

static inline bool role_is_state(enum agent_role role) {
  return role >= AGENT_ROLE_WEIGHT && role <= AGENT_ROLE_BUFFER;
}

/* For an output whose notes have been started. */
static inline bool updates_state(const struct agent_view *output) {
  return role_is_state(output->notes.role);
}

static inline bool output_is_sink(const struct agent_view *output) {
  return updates_state(output) || output->flags & AGENT_VIEW_RESULT;
}

/* The host's name for the tensor, failing that the name of its role, or 0. */
agent_name name_of_tensor(const struct agent_op *op, const struct agent_view *view);

#endif
