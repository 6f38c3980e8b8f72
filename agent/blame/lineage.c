#include "agent/blame/lineage.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define BUCKET_BITS 16
#define MAX_STAINS_PER_STORAGE 8
/* About 45 MB. Hosts that report no frees leave stains until an address is reused. */
#define MAX_STAINS 60000

/* A bucket lists the stains of all its storages, newest first. */
struct node {
  struct node *_Atomic next;
  struct agent_storage storage;
  struct stain stain;
};

/* Read without the lock only to see whether a bucket is empty. */
static struct node *_Atomic buckets[1 << BUCKET_BITS];
_Atomic size_t lineage_stain_count;

void trail_add_hop(struct trail *trail, struct hop hop) {
  if (trail->hop_count == FINDING_MAX_HOPS) {
    struct hop *dropped = &trail->hops[FINDING_MAX_HOPS / 2],
               *last = &trail->hops[FINDING_MAX_HOPS - 1];
    dropped += dropped->made_nan;
    uint64_t omitted = (uint64_t)dropped[1].omitted_before + dropped->omitted_before + 1;
    dropped[1].omitted_before = omitted < UINT32_MAX ? omitted : UINT32_MAX;
    memmove(dropped, dropped + 1, (last - dropped) * sizeof *dropped);
    trail->hop_count--;
  }
  trail->hops[trail->hop_count++] = hop;
}

static struct node *_Atomic *bucket_of(const struct agent_storage *storage) {
  return &buckets[(storage->id * 0x9E3779B97F4A7C15U) >> (64 - BUCKET_BITS)];
}

bool lineage_bucket_is_used(const struct agent_storage *storage) {
  return atomic_load_explicit(bucket_of(storage), memory_order_relaxed) != NULL;
}

static bool overlaps(struct span a, struct span b) {
  return a.start < b.end && b.start < a.end;
}

static void release_stain(struct stain *stain) {
  origin_release(stain->nan.origin);
  origin_release(stain->inf.origin);
}

static void widen(struct stain *stain, const struct stain *other) {
  struct span *span = &stain->span;
  span->start = other->span.start < span->start ? other->span.start : span->start;
  span->end = other->span.end > span->end ? other->span.end : span->end;
  stain->classes |= other->classes;
  stain->intact = span->dense = false;
}

static void remove_node(struct node *_Atomic *link) {
  struct node *node = *link;
  *link = node->next;
  release_stain(&node->stain);
  free(node);
  lineage_stain_count--;
}

static bool covers(struct span written, struct span span) {
  return written.dense && written.start <= span.start && span.end <= written.end;
}

/* Removes the stains that a write to `written` has covered (all of them if it is NULL), and those
 * of earlier storages at the same address. If too many remain, two old ones become one. */
static void erase(const struct agent_storage *storage, const struct span *written) {
  struct node *_Atomic *kept[MAX_STAINS_PER_STORAGE];
  int count = 0;
  for (struct node *_Atomic *link = bucket_of(storage), *node; (node = *link);) {
    if (node->storage.id == storage->id) {
      if (!written || node->storage.generation != storage->generation ||
          covers(*written, node->stain.span)) {
        remove_node(link);
        continue;
      }
      node->stain.intact &= !overlaps(node->stain.span, *written);
      kept[count++] = link;
    }
    link = &node->next;
  }
  /* The very oldest stays apart: it is usually the whole of a buffer that is being filled. */
  if (count == MAX_STAINS_PER_STORAGE) {
    widen(&(*kept[count - 3])->stain, &(*kept[count - 2])->stain);
    remove_node(kept[count - 2]);
  }
}

void lineage_forget(const struct agent_storage *storage) {
  erase(storage, NULL);
}

void lineage_write(const struct agent_view *view, struct stain *stain) {
  struct span span = view_span(view);
  bool replaces_all = view->flags & AGENT_VIEW_FRESH || view->dtype == DTYPE_CARRIER ||
                      (span.dense && span.end - span.start >= view->storage.bytes);
  erase(&view->storage, replaces_all ? NULL : &span);
  if (!stain)
    return;
  struct node *node = lineage_stain_count < MAX_STAINS ? malloc(sizeof *node) : NULL;
  if (!node) {
    release_stain(stain);
    agent_unwatched("the origin of some non-finite values",
                    "too many tensors hold them at once; fix the first finding");
    return;
  }
  stain->span = span;
  atomic_init(&node->next, *bucket_of(&view->storage));
  node->storage = view->storage;
  node->stain = *stain;
  *bucket_of(&view->storage) = node;
  lineage_stain_count++;
}

#define EACH_STAIN(node, of)                                                                       \
  for (const struct node *(node) = *bucket_of(of); (node); (node) = (node)->next)                  \
    if (same_storage(&(node)->storage, of))

unsigned lineage_classes(const struct agent_view *view, bool *exact) {
  *exact = false;
  if (!lineage_may_hold(&view->storage))
    return 0;
  struct span span = view_span(view);
  unsigned classes = 0;
  EACH_STAIN (node, &view->storage) {
    const struct stain *stain = &node->stain;
    if (!overlaps(stain->span, span))
      continue;
    *exact = !classes && stain->intact && span.dense && stain->span.dense &&
             span.start == stain->span.start && span.end == stain->span.end;
    classes |= stain->classes;
  }
  return classes;
}

uint64_t lineage_bad_count(const struct agent_view *view) {
  bool exact;
  if (!lineage_classes(view, &exact))
    return 0;
  EACH_STAIN (node, &view->storage) {
    if (exact && overlaps(node->stain.span, view_span(view)))
      return node->stain.bad_count;
  }
  return UINT64_MAX;
}

const struct trail *lineage_find(const struct agent_storage *storage, struct span span,
                                 unsigned kind) {
  const struct trail *fallback = NULL;
  EACH_STAIN (node, storage) {
    const struct stain *stain = &node->stain;
    const struct trail *wanted = kind == VALUE_NAN ? &stain->nan : &stain->inf;
    const struct trail *other = kind == VALUE_NAN ? &stain->inf : &stain->nan;
    if (!overlaps(stain->span, span))
      continue;
    if (wanted->origin)
      return wanted;
    if (!fallback && other->origin && !other->origin->is_mask)
      fallback = other;
  }
  return fallback;
}

bool lineage_is_patchy(const struct agent_storage *storage) {
  int count = 0;
  EACH_STAIN (node, storage) {
    count++;
  }
  return count > 1;
}

void lineage_abandon_all(void) {
  for (size_t i = 0; i < ARRAY_LENGTH(buckets); i++)
    buckets[i] = NULL;
  lineage_stain_count = 0;
}
