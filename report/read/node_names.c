#include "report/read/node_names.h"

#include "common/base/memo.h"
#include "common/filter/filter.h"
#include "report/base/key_map.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each op takes one new name, so a name's index in the map is that of its op. */
static size_t add_name(struct key_map *taken, const char *name) {
  return key_map_add(taken, hash_bytes(name, strlen(name)), SIZE_MAX);
}

void text_add_traced_name(struct text *text, const struct process *process,
                          const struct traced_op *op) {
  if (op->node)
    text_add(text, process_name(process, op->node));
  else
    text_add_node_name(text, process_name(process, op->scope),
                       process_name(process, op->forward_name), process_name(process, op->name));
}

name_list node_names_make(const struct op_list *list, const struct process *process) {
  name_list names = {0};
  struct key_map taken = {0};
  size_t *repeats = allocate(list->ops.count * sizeof *repeats);
  LIST_EACH (op, list->ops) {
    char name[512];
    struct text text = text_over(name, sizeof name - 24);
    text_add_traced_name(&text, process, op);
    size_t first = add_name(&taken, name);
    while (taken.count == names.count) {
      snprintf(name + text.length, 24, "_%zu", ++repeats[first]);
      add_name(&taken, name);
    }
    *LIST_ADD(names) = duplicate_string(name);
  }
  key_map_free(&taken);
  free(repeats);
  return names;
}

void node_names_free(name_list *names) {
  LIST_EACH (name, *names) {
    free(*name);
  }
  free((void *)names->items);
}
