#include "runtime/core/labels.h"

#include "runtime/core/tensor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUCKET_COUNT 1024
#define MAX_SCOPE_DEPTH 64

typedef struct interned {
  struct interned *next;
  char text[];
} interned;

/* The lists only grow, at their heads, so they need no lock and survive a fork. */
static _Atomic(interned *) buckets[BUCKET_COUNT];

static _Thread_local const char *scopes[MAX_SCOPE_DEPTH];
static _Thread_local size_t scope_depth;

static uint32_t hash_text(uint32_t hash, const char *text) {
  for (; *text; text++)
    hash = hash * 31 + (unsigned char)*text;
  return hash;
}

static const char *find_path(const interned *entry, const char *parent, const char *name) {
  size_t length = parent ? strlen(parent) : 0;
  for (; entry; entry = entry->next) {
    if (parent && (strncmp(entry->text, parent, length) != 0 || entry->text[length] != '/'))
      continue;
    if (strcmp(entry->text + (parent ? length + 1 : 0), name) == 0)
      return entry->text;
  }
  return NULL;
}

const char *intern_path(const char *parent, const char *name) {
  const char *prefix = parent ? parent : "", *separator = parent ? "/" : "";
  uint32_t hash = hash_text(hash_text(hash_text(0, prefix), separator), name);
  _Atomic(interned *) *bucket = &buckets[hash % BUCKET_COUNT];
  for (;;) {
    interned *head = atomic_load(bucket);
    const char *known = find_path(head, parent, name);
    if (known)
      return known;
    size_t size = strlen(prefix) + strlen(separator) + strlen(name) + 1;
    interned *entry = malloc(sizeof *entry + size);
    if (!entry)
      return NULL;
    entry->next = head;
    snprintf(entry->text, size, "%s%s%s", prefix, separator, name);
    if (atomic_compare_exchange_strong(bucket, &head, entry))
      return entry->text;
    free(entry);
  }
}

const char *current_scope(void) {
  size_t depth = scope_depth < MAX_SCOPE_DEPTH ? scope_depth : MAX_SCOPE_DEPTH;
  return depth ? scopes[depth - 1] : NULL;
}

void tfc_scope_begin(const char *name) {
  if (scope_depth < MAX_SCOPE_DEPTH) {
    const char *parent = current_scope();
    const char *path = name && *name ? intern_path(parent, name) : NULL;
    scopes[scope_depth] = path ? path : parent;
  }
  scope_depth++;
}

void tfc_scope_end(void) {
  if (scope_depth)
    scope_depth--;
}

tfc_tensor *tfc_named(tfc_tensor *x, const char *name) {
  if (x)
    x->name = name ? intern_path(NULL, name) : NULL;
  return x;
}

void notify(tfc_event event) {
  event.version = TFC_DISPATCH_VERSION;
  tfc_notify(&event);
}

void tfc_trace_begin(const char *name) {
  notify((tfc_event){.kind = TFC_EVENT_SCOPE_BEGIN, .name = name ? name : ""});
}

void tfc_trace_end(void) {
  notify((tfc_event){.kind = TFC_EVENT_SCOPE_END});
}

void tfc_mark_step(void) {
  notify((tfc_event){.kind = TFC_EVENT_STEP});
}
