#include "report/read/node_names.h"

#include "common/base/memo.h"
#include "common/filter/filter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct name_use {
  const char *name;
  size_t count;
};

static struct name_use *find_use(struct name_use *uses, size_t size, const char *name) {
  size_t slot = hash_bytes(name, strlen(name)) % size;
  while (uses[slot].name && strcmp(uses[slot].name, name) != 0)
    slot = (slot + 1) % size;
  return &uses[slot];
}

name_list node_names_make(const struct op_list *list, const struct process *process) {
  name_list names = {0};
  size_t size = 2 * list->ops.count + 1;
  struct name_use *uses = allocate(size * sizeof *uses);
  LIST_EACH (op, list->ops) {
    char name[512];
    struct text text = text_over(name, sizeof name - 24);
    text_add_node_name(&text, process_name(process, op->scope),
                       process_name(process, op->forward_name), process_name(process, op->name));
    struct name_use *first = find_use(uses, size, name), *use = first;
    while (use->name) {
      snprintf(name + text.length, 24, "_%zu", ++first->count);
      use = find_use(uses, size, name);
    }
    use->name = *LIST_ADD(names) = duplicate_string(name);
  }
  free(uses);
  return names;
}

void node_names_free(name_list *names) {
  LIST_EACH (name, *names) {
    free(*name);
  }
  free((void *)names->items);
}
