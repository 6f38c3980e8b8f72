/* Everything that the hook remembers, by topic and key. A large model has hundreds of thousands of
 * nodes. Any thread may read or write without a lock. Nothing is freed: an entry for an address is
 * replaced when the address is used again. */
#ifndef HOOKS_TENSORFLOW_REGISTRY_H
#define HOOKS_TENSORFLOW_REGISTRY_H

#include "common/base/memo.h"

enum topic {
  KIND_BY_NAME,
  LINE_BY_TEXT,
  LINE_BY_GENERATED_LINE,
  LINE_BY_LAYER,
  LINE_BY_OBJECT,
  PLACE_BY_STACK,
  SCOPE_BY_PARENT,
  TRACE_NAME_BY_OBJECT,
  TAG_BY_ORIGIN,
  TAG_BY_OBJECT,
  GRAPH_BY_ADDRESS,
  NODE_BY_NAME,
  NODE_BY_ADDRESS,
  FUNCTION_BY_NAME,
  FUNCTION_BY_STEM,
  FUNCTION_BY_HANDLE,
  FUNCTION_BY_SESSION,
  KERNEL_BY_ADDRESS,
  VARIABLE_NAME_BY_ADDRESS,
  VARIABLE_PLACE_BY_ADDRESS,
  PIPELINE_BY_ADDRESS,
  CLUSTER_BY_NODE,
  CLUSTER_DEFINITION_BY_NAME,
};

/* NULL if there is no entry. */
void *registry_find(enum topic topic, uint64_t key);
void registry_put(enum topic topic, uint64_t key, const void *value);

/* Zeroed memory that lasts for good. NULL, with a warning, once the hook has had its share. */
void *registry_allocate(size_t size);
/* A lasting copy, or "" if there is no room. */
const char *registry_copy(const char *string);

uint64_t hash_string(const char *string);

#endif
