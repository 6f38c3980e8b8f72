#include "agent/tensor/roles.h"

#include "agent/base/recording.h"
#include "agent/tensor/storages.h"
#include "agent/tensor/view.h"
#include "common/base/memo.h"
#include "common/base/text.h"

/* By a storage's id. An address keeps its entry, so the table grows no further than the heap. */
static struct memo roles;
/* The names of the parts of a storage, by where they start. */
static struct memo part_names;

/* By the id of a copy: its original's identity, and its tag with the step of the copying. */
static struct memo original_ids, copy_steps;
/* By an original: the rest of its identity, with the name of the state that it, or a copy of it,
 * became. */
static struct memo state_names;

enum { ROLE_SHIFT = 32, ROLE_MASK = 7, TAG_SHIFT = 35 };

/* Tells the storage from earlier ones at its address. */
static uint64_t tag_of(const struct agent_storage *storage) {
  return hash_combine(1, storage->generation) >> TAG_SHIFT;
}

static uint64_t key_of_part(const struct agent_view *view) {
  return hash_combine(hash_combine(hash_combine(0, view->storage.id), view->storage.generation),
                      view->offset);
}

/* ---- Copies ---- */

/* A storage's id with its tag mixed into the high bits. The low bits alone key state_names, which
 * therefore grows no further than the heap. */
static uint64_t identity_of(const struct agent_storage *storage) {
  return storage->id ^ tag_of(storage) << TAG_SHIFT;
}

#define ID_OF(identity) ((identity) & (((uint64_t)1 << TAG_SHIFT) - 1))

/* 0 if the storage is no copy. */
static uint64_t copy_word(const struct agent_storage *storage) {
  uint64_t word = memo_is_empty(&copy_steps) ? 0 : memo_find(&copy_steps, storage->id);
  return word >> TAG_SHIFT == tag_of(storage) ? word : 0;
}

static uint64_t original_of(const struct agent_storage *storage) {
  return copy_word(storage) ? memo_find(&original_ids, storage->id) : identity_of(storage);
}

void roles_note_copy(const struct agent_view *from, const struct agent_view *to) {
  memo_put(&original_ids, to->storage.id, original_of(&from->storage));
  memo_put(&copy_steps, to->storage.id,
           tag_of(&to->storage) << TAG_SHIFT | (uint32_t)process_totals->steps);
}

/* The name of the state that it is a copy of, plus 1; or 0. */
static uint64_t find_copied_state(const struct agent_view *view) {
  uint64_t word = copy_word(&view->storage);
  if (!word || (uint32_t)word == (uint32_t)process_totals->steps)
    return 0;
  uint64_t original = original_of(&view->storage), state = memo_find(&state_names, ID_OF(original));
  return state >> TAG_SHIFT == original >> TAG_SHIFT ? ID_OF(state) : 0;
}

bool roles_is_lasting_copy(const struct agent_view *view) {
  return find_copied_state(view);
}

/* ---- Roles ---- */

void agent_set_role(const struct agent_view *view, enum agent_role role, agent_name name) {
  bool is_whole = view_is_whole(view);
  uint64_t word =
      tag_of(&view->storage) << TAG_SHIFT | (uint64_t)role << ROLE_SHIFT | (is_whole ? name : 0);
  if (!memo_put_growing(&roles, view->storage.id, word))
    agent_blind("the updates of some weights (out of memory)", "give the process more memory");
  uint64_t original = original_of(&view->storage);
  if (role == AGENT_ROLE_WEIGHT || role == AGENT_ROLE_BUFFER)
    memo_put(&state_names, ID_OF(original), (original ^ ID_OF(original)) | ((uint64_t)name + 1));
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
  struct agent_view unqueued = *view;
  if (op->is_late && device_is_late(view->device))
    unqueued.storage = storage_in_queue(view->storage);
  view = &unqueued;
  if (!name)
    agent_role_of(view, &name);
  uint64_t copied =
      !name && view->notes.role && !agent_role_of(view, NULL) ? find_copied_state(view) : 0;
  if (!copied)
    return name;
  char buffer[512];
  struct text text = TEXT_OVER(buffer);
  text_addf(&text, "a copy of %s", copied > 1 ? agent_text_of(copied - 1) : "a weight");
  return agent_name_of(buffer);
}
