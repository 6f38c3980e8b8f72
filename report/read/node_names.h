#ifndef REPORT_READ_NODE_NAMES_H
#define REPORT_READ_NODE_NAMES_H

#include "report/read/op_index.h"
#include "report/read/process.h"

typedef LIST(char *) name_list;

void text_add_traced_name(struct text *text, const struct process *process,
                          const struct traced_op *op);
/* A name for each op, and each different. Repeats are numbered as TensorFlow numbers its nodes:
 * log, log_1, log_2. */
name_list node_names_make(const struct op_list *list, const struct process *process);
void node_names_free(name_list *names);

#endif
