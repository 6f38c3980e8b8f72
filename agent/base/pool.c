#include "agent/base/pool.h"

#include "agent/base/locks.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#define LEAST_BITS 9
#define SIZE_CLASSES 32
#define ADDRESS_BITS 48

/* Blocks are never freed, so a thread may read `next` of one that another has just taken. */
struct block {
  struct block *_Atomic next;
  int size_class;
  _Alignas(16) char memory[];
};

/* Each is a stack. A count above the address tells a block that has left and come back. */
static _Atomic uint64_t stacks[SIZE_CLASSES];

static struct block *top_of(uint64_t word) {
  return (struct block *)(word & (((uint64_t)1 << ADDRESS_BITS) - 1));
}

static uint64_t with_top(uint64_t word, const struct block *top) {
  return ((word >> ADDRESS_BITS) + 1) << ADDRESS_BITS | (uintptr_t)top;
}

void *pool_take(size_t bytes) {
  int size_class = 0;
  while (size_class < SIZE_CLASSES && bytes > (size_t)1 << (LEAST_BITS + size_class))
    size_class++;
  if (size_class == SIZE_CLASSES)
    return NULL;
  struct block *block;
  for (uint64_t word = stacks[size_class]; (block = top_of(word));)
    if (atomic_compare_exchange_weak(&stacks[size_class], &word, with_top(word, block->next)))
      return block->memory;
  guest_enter();
  block = malloc(sizeof *block + ((size_t)1 << (LEAST_BITS + size_class)));
  guest_leave();
  if (!block)
    return NULL;
  block->size_class = size_class;
  return block->memory;
}

void pool_return(void *memory) {
  struct block *block = (struct block *)((char *)memory - offsetof(struct block, memory));
  _Atomic uint64_t *stack = &stacks[block->size_class];
  uint64_t seen = *stack;
  do
    atomic_store_explicit(&block->next, top_of(seen), memory_order_relaxed);
  while (!atomic_compare_exchange_weak(stack, &seen, with_top(seen, block)));
}
