#include "examples/support/parameters.h"

#include "examples/support/cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

tfc_tensor *parameters_add(parameter_list *list, const char *layer, const char *role,
                           tfc_tensor *initial) {
  if (list->count == MAX_PARAMETERS)
    die(EXIT_FAILURE, "the model has over %d parameters; raise MAX_PARAMETERS", MAX_PARAMETERS);
  char name[128];
  snprintf(name, sizeof name, "%s/%s", layer, role);
  return list->items[list->count++] = tfc_parameter(name, initial);
}

int64_t parameters_element_count(const parameter_list *list) {
  int64_t count = 0;
  for (size_t i = 0; i < list->count; i++)
    count += tfc_element_count(list->items[i]);
  return count;
}

void parameters_print_hash(const parameter_list *list) {
  unsigned long hash = 0;
  for (size_t i = 0; i < list->count; i++) {
    size_t bytes = tfc_element_count(list->items[i]) * sizeof(float);
    unsigned char *values = must_allocate(bytes, 1);
    tfc_read(list->items[i], values, bytes);
    hash = crc32_z(hash, values, bytes);
    free(values);
  }
  die_on_tfc_error();
  printf("weights crc32: %08lx\n", hash);
}

void parameters_release(parameter_list *list) {
  while (list->count > 0)
    tfc_release(list->items[--list->count]);
}
