/* Blocks of device memory, and the caching allocator that they come from. */
#ifndef RUNTIME_CORE_STORAGE_H
#define RUNTIME_CORE_STORAGE_H

#include "runtime/core/context.h"

#include <stdatomic.h>

typedef struct storage {
  void *data;
  uint64_t bytes; /* as requested */
  uint64_t generation;
  uint64_t version; /* counts updates in place */
  tfc_device device;
  atomic_long references;
  struct storage *next_cached;
} storage;

storage *storage_new(context *cx, tfc_device device, uint64_t bytes);
storage *storage_ref(storage *block);
void storage_unref(storage *block);
/* An operand with only the storage fields and the device set. */
tfc_operand storage_describe(const storage *block);

#endif
