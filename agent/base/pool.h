/* Blocks of memory that are used again and again, with no lock and, once warm, no allocation. */
#ifndef AGENT_BASE_POOL_H
#define AGENT_BASE_POOL_H

#include <stddef.h>

/* NULL if memory has run out. */
void *pool_take(size_t bytes);
/* From any thread. */
void pool_return(void *memory);

#endif
