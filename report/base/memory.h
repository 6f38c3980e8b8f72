/* Allocation for the tfc command, which has nothing better to do than exit if memory runs out. */
#ifndef REPORT_BASE_MEMORY_H
#define REPORT_BASE_MEMORY_H

#include <stddef.h>

/* Zeroed. */
void *allocate(size_t bytes);
void *duplicate(const void *bytes, size_t size);
char *duplicate_string(const char *string);

#define LIST(type)                                                                                 \
  struct {                                                                                         \
    type *items;                                                                                   \
    size_t count, capacity;                                                                        \
  }

/* Returns the items, moved if need be, with room for `wanted`. New ones are zeroed. */
void *list_reserve(void *items, size_t *capacity, size_t wanted, size_t item_bytes);

/* Both give a pointer to the item. The first extends the list as far as `index`. */
#define LIST_AT(list, index)                                                                       \
  ((list).items = list_reserve((list).items, &(list).capacity, (index) + 1, sizeof *(list).items), \
   (list).count = (list).count > (index) ? (list).count : (index) + 1, &(list).items[index])
#define LIST_ADD(list)                                                                             \
  ((list).items =                                                                                  \
       list_reserve((list).items, &(list).capacity, (list).count + 1, sizeof *(list).items),       \
   &(list).items[(list).count++])
#define LIST_EACH(item, list)                                                                      \
  for (__typeof__ (&*(list).items)(item) = (list).items;                                           \
       (item) && (item) < (list).items + (list).count; (item)++)
#define LIST_SORT(list, compare)                                                                   \
  ((list).count ? qsort((list).items, (list).count, sizeof *(list).items, compare) : (void)0)

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#endif
