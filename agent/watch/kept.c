#include "agent/watch/kept.h"

#include "common/base/memo.h"

#include <stdlib.h>
#include <string.h>

#define SHARED_SLOTS 4096
#define LARGEST_SHARE_OF_ROOM 4

/* An output and the inputs that read it unchanged share one of these. */
struct copy {
  uint64_t identity, references;
  struct dense dense;
  char data[];
};

struct kept {
  struct kept *newer;
  struct tensor_key key;
  struct copy *copy;
};

static struct {
  struct kept *oldest, *newest, *last_found;
  uint64_t bytes, losses;
  struct copy *shared[SHARED_SLOTS];
} kept;

/* 0 for memory that no op wrote, which may change unseen. */
static uint64_t identity_of(const struct sample *sample) {
  const struct agent_view *view = sample->view;
  bool is_written_now = !sample->key.is_input && !(view->flags & AGENT_VIEW_ALIAS);
  uint64_t writer = is_written_now ? sample->key.op_id : view->notes.producer;
  uint64_t identity = hash_combine(hash_combine(writer, (uintptr_t)view->data), view->dtype);
  for (uint32_t axis = 0; axis < view->rank; axis++) {
    identity = hash_combine(identity, view->shape[axis]);
    identity = hash_combine(identity, view->strides ? view->strides[axis] : 0);
  }
  return writer ? identity | 1 : 0;
}

static struct copy **shared_slot(uint64_t identity) {
  return &kept.shared[identity / 2 % SHARED_SLOTS];
}

static void drop_oldest(void) {
  struct kept *entry = kept.oldest;
  struct copy *copy = entry->copy;
  kept.oldest = entry->newer;
  kept.newest = kept.oldest ? kept.newest : NULL;
  kept.last_found = NULL;
  kept.bytes -= sizeof *entry;
  free(entry);
  if (--copy->references)
    return;
  if (*shared_slot(copy->identity) == copy)
    *shared_slot(copy->identity) = NULL;
  kept.bytes -= sizeof *copy + dense_bytes(&copy->dense);
  free(copy);
}

static struct copy *make_copy(struct sample *sample, uint64_t identity, uint64_t bytes) {
  struct copy *copy = sample_read(sample) ? malloc(sizeof *copy + bytes) : NULL;
  if (!copy)
    return NULL;
  *copy = (struct copy){.identity = identity, .dense = sample->dense};
  copy->dense.data = memcpy(copy->data, sample->dense.data, bytes);
  kept.bytes += sizeof *copy + bytes;
  return *shared_slot(identity) = copy;
}

static struct copy *find_shared(uint64_t identity) {
  struct copy *copy = *shared_slot(identity);
  return identity && copy && copy->identity == identity ? copy : NULL;
}

bool kept_add(struct sample *sample, uint64_t room, bool may_drop_oldest) {
  uint64_t identity = identity_of(sample), bytes = dense_bytes(&sample->dense);
  bool fits = bytes <= room / LARGEST_SHARE_OF_ROOM;
  while (fits && kept.oldest && kept.bytes + (find_shared(identity) ? 0 : bytes) > room) {
    if (!(fits = may_drop_oldest))
      break;
    drop_oldest();
    kept.losses++;
  }
  struct kept *entry = fits ? malloc(sizeof *entry) : NULL;
  struct copy *copy = entry ? find_shared(identity) : NULL;
  if (!entry || (!copy && !(copy = make_copy(sample, identity, bytes)))) {
    free(entry);
    kept.losses++;
    return false;
  }
  copy->references++;
  *entry = (struct kept){NULL, sample->key, copy};
  *(kept.newest ? &kept.newest->newer : &kept.oldest) = entry;
  kept.newest = entry;
  kept.bytes += sizeof *entry;
  return true;
}

/* A list of tensors is asked for in order, so the search goes on from the last. */
const struct dense *kept_find(struct tensor_key key) {
  struct kept *starts[] = {kept.last_found, kept.oldest};
  for (size_t i = 0; i < ARRAY_LENGTH(starts); i++)
    for (struct kept *entry = starts[i]; entry; entry = entry->newer)
      if (same_tensor_key(entry->key, key))
        return &(kept.last_found = entry)->copy->dense;
  return NULL;
}

uint64_t kept_losses(void) {
  return kept.losses;
}

void kept_clear(void) {
  while (kept.oldest)
    drop_oldest();
  kept.losses = 0;
}

void kept_abandon(void) {
  if (kept.oldest)
    memset(&kept, 0, sizeof kept);
}
