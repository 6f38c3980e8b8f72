#include "agent/tensor/roles.h"

#include "agent/tensor/view.h"
#include "common/base/memo.h"

/* By a storage's id. An address keeps its entry, so the table grows no further than the heap. */
static struct memo roles;
/* The names of the parts of a storage, by where they start. */
static struct memo part_names;

enum { ROLE_SHIFT = 32, ROLE_MASK = 7, TAG_SHIFT = 35 };

/* Tells the storage from earlier ones at its address. */
static uint64_t tag_of(const struct agent_storage *storage) {
  return hash_combine(1, storage->generation) >> TAG_SHIFT;
}

static uint64_t key_of_part(const struct agent_view *view) {
  return hash_combine(hash_combine(hash_combine(0, view->storage.id), view->storage.generation),
                      view->offset);
}

void agent_set_role(const struct agent_view *view, enum agent_role role, agent_name name) {
  bool is_whole = view_is_whole(view);
  uint64_t word =
      tag_of(&view->storage) << TAG_SHIFT | (uint64_t)role << ROLE_SHIFT | (is_whole ? name : 0);
  if (!memo_put_growing(&roles, view->storage.id, word))
    agent_unwatched("the updates of some weights (out of memory)", "give the process more memory");
  if (name && !is_whole && view_elements(view))
    memo_put(&part_names, key_of_part(view), name);
}

enum agent_role agent_role_of(const struct agent_view *view, agent_name *name) {
  uint64_t word = memo_is_empty(&roles) ? 0 : memo_find(&roles, view->storage.id);
  if (word >> TAG_SHIFT != tag_of(&view->storage))
    word = 0;
  if (name) {
    bool may_be_part = word && !memo_is_empty(&part_names);
    agent_name own = may_be_part ? memo_find(&part_names, key_of_part(view)) : 0;
    *name = own ? own : (agent_name)word;
  }
  return word >> ROLE_SHIFT & ROLE_MASK;
}

agent_name name_of_tensor(const struct agent_op *op, const struct agent_view *view) {
  agent_name name = op->host->name_tensor ? op->host->name_tensor(op, view) : 0;
  if (!name)
    agent_role_of(view, &name);
  return name;
}
