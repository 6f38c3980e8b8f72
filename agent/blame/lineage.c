#include "agent/blame/lineage.h"

#include "agent/blame/origin.h"
#include "agent/blame/outbox.h"
#include "agent/tensor/storages.h"

#include <stdatomic.h>
#include <stdlib.h>

#define MAX_TAINTS_PER_STORAGE 8
/* About 45 MB. Hosts that report no frees leave taints until an address is reused. */
#define MAX_TAINTS 60000

/* A bucket lists the taints of all its storages, newest first. */
struct lineage_node {
  struct lineage_node *_Atomic next;
  struct agent_storage storage;
  struct taint taint;
};

static struct lineage_node *_Atomic *bucket_of(const struct agent_storage *storage) {
  return &blame.values.buckets[(storage->id * 0x9E3779B97F4A7C15U) >> (64 - LINEAGE_BUCKET_BITS)];
}

bool lineage_bucket_is_used(const struct agent_storage *storage) {
  return atomic_load_explicit(bucket_of(storage), memory_order_relaxed) != NULL;
}

static bool overlaps(struct span a, struct span b) {
  return a.start < b.end && b.start < a.end;
}

static void widen(struct taint *taint, const struct taint *other) {
  struct span *span = &taint->span;
  span->start = other->span.start < span->start ? other->span.start : span->start;
  span->end = other->span.end > span->end ? other->span.end : span->end;
  taint->classes |= other->classes;
  taint->intact = span->dense = false;
}

static void remove_node(struct lineage_node *_Atomic *link) {
  struct lineage_node *node = *link;
  *link = node->next;
  taint_release(&node->taint);
  free(node);
  blame.values.taint_count--;
}

static bool covers(struct span written, struct span span) {
  return written.dense && written.start <= span.start && span.end <= written.end;
}

/* Removes the taints that a write to `written` has covered (all of them if it is NULL), and those
 * of earlier storages at the same address, if this one is surely the latest. If too many remain,
 * two old ones become one. */
static void erase(const struct agent_storage *storage, const struct span *written,
                  bool may_be_dead) {
  struct lineage_node *_Atomic *kept[MAX_TAINTS_PER_STORAGE];
  int count = 0;
  for (struct lineage_node *_Atomic *link = bucket_of(storage), *node; (node = *link);) {
    if (may_be_dead ? same_storage(&node->storage, storage) : node->storage.id == storage->id) {
      if (!written || node->storage.generation != storage->generation ||
          covers(*written, node->taint.span)) {
        remove_node(link);
        continue;
      }
      node->taint.intact &= !overlaps(node->taint.span, *written);
      kept[count++] = link;
    }
    link = &node->next;
  }
  /* The very oldest stays apart: it is usually the whole of a buffer that is being filled. */
  if (count == MAX_TAINTS_PER_STORAGE) {
    widen(&(*kept[count - 3])->taint, &(*kept[count - 2])->taint);
    remove_node(kept[count - 2]);
  }
}

void lineage_forget(const struct agent_storage *storage) {
  erase(storage, NULL, false);
}

void lineage_write(const struct agent_view *view, struct taint *taint) {
  struct span span = view_span(view);
  span.dense &= !(view->notes.flags & VIEW_PATCHED);
  bool replaces_all = view->flags & AGENT_VIEW_FRESH || view->dtype == DTYPE_CONTAINER ||
                      (span.dense && span.end - span.start >= view->storage.bytes);
  erase(&view->storage, replaces_all ? NULL : &span, view->notes.flags & VIEW_IN_GRAPH);
  if (!taint)
    return;
  struct lineage_node *node = blame.values.taint_count < MAX_TAINTS ? malloc(sizeof *node) : NULL;
  if (!node) {
    taint_release(taint);
    outbox_post_limit(LIMIT_TAINTS);
    return;
  }
  taint->span = span;
  atomic_init(&node->next, *bucket_of(&view->storage));
  node->storage = view->storage;
  node->taint = *taint;
  *bucket_of(&view->storage) = node;
  blame.values.taint_count++;
}

#define EACH_TAINT(node, of)                                                                       \
  for (const struct lineage_node *(node) = *bucket_of(of); (node); (node) = (node)->next)          \
    if (same_storage(&(node)->storage, of))

unsigned lineage_classes(const struct agent_view *view, bool *exact) {
  *exact = false;
  if (!lineage_may_hold(&view->storage))
    return 0;
  struct span span = view_span(view);
  unsigned classes = 0;
  EACH_TAINT (node, &view->storage) {
    const struct taint *taint = &node->taint;
    if (!overlaps(taint->span, span))
      continue;
    *exact = !classes && taint->intact && span.dense && taint->span.dense &&
             span.start == taint->span.start && span.end == taint->span.end;
    classes |= taint->classes;
  }
  return classes;
}

uint64_t lineage_exact_count(const struct agent_view *view, unsigned *classes) {
  bool exact;
  *classes = lineage_classes(view, &exact);
  EACH_TAINT (node, &view->storage) {
    if (exact && overlaps(node->taint.span, view_span(view)))
      return node->taint.bad_count;
  }
  return 0;
}

const struct trail *lineage_find(const struct agent_storage *storage, struct span span,
                                 unsigned kind) {
  const struct trail *fallback = NULL;
  EACH_TAINT (node, storage) {
    const struct taint *taint = &node->taint;
    const struct trail *wanted = kind == VALUE_NAN ? &taint->nan : &taint->inf;
    const struct trail *other = kind == VALUE_NAN ? &taint->inf : &taint->nan;
    if (!overlaps(taint->span, span))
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
  EACH_TAINT (node, storage) {
    count++;
  }
  return count > 1;
}
