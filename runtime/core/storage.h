/* Blocks of device memory, and the caching allocator that they come from. */
#ifndef RUNTIME_CORE_STORAGE_H
#define RUNTIME_CORE_STORAGE_H

#include "runtime/core/context.h"

#include <stdatomic.h>

/* Which streams have work queued on a block. It outlasts a tensor, as that work may. */
typedef struct stream_usage {
  uint32_t writer;        /* a bit for each stream */
  _Atomic uint32_t users; /* the writer, and those that have read it since */
} stream_usage;

typedef struct storage {
  void *data;
  uint64_t bytes; /* as requested */
  uint64_t generation;
  uint64_t version; /* counts updates in place */
  tfc_device device;
  stream_usage usage;
  atomic_long references;
  struct storage *next_cached;
} storage;

storage *storage_new(context *cx, tfc_device device, uint64_t bytes);
storage *storage_ref(storage *block);
void storage_unref(storage *block);
/* Working memory for a kernel, of which observers are not told. Fails as a backend does. */
tfc_status storage_borrow(tfc_device device, uint64_t bytes, storage **block);
void storage_give_back(storage *block);
/* An operand with only the storage fields and the device set. */
tfc_operand storage_describe(const storage *block);

#endif
