/* The list of a model's parameters. */
#ifndef EXAMPLES_SUPPORT_PARAMETERS_H
#define EXAMPLES_SUPPORT_PARAMETERS_H

#include <tfc.h>

#define MAX_PARAMETERS 64

typedef struct parameter_list {
  tfc_tensor *items[MAX_PARAMETERS];
  size_t count;
} parameter_list;

/* Adds a parameter called "layer/role". The list owns it. */
tfc_tensor *parameters_add(parameter_list *list, const char *layer, const char *role,
                           tfc_tensor *initial);
int64_t parameters_element_count(const parameter_list *list);
/* Prints a hash of every bit, by which two runs can be compared. */
void parameters_print_hash(const parameter_list *list);
void parameters_release(parameter_list *list);

#endif
