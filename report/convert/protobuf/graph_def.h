/* A model as TensorFlow's nodes, frozen: the weights are constants. */
#ifndef REPORT_CONVERT_PROTOBUF_GRAPH_DEF_H
#define REPORT_CONVERT_PROTOBUF_GRAPH_DEF_H

#include "report/convert/model.h"
#include "runtime/io/protobuf/messages.h"

/* It points into the model. */
struct graph {
  LIST(Tf__Node *) nodes;
  char **outputs; /* the node of each layer */
  LIST(void *) owned;
  Tf__NamedTensor *input, *output;
};

struct graph graph_of(const struct model *model);
void graph_free(struct graph *graph);

#endif
