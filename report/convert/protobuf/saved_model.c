/* The graph is frozen, so there is no variables folder. */
#include "report/convert/protobuf/graph_def.h"

bool write_saved_model(FILE *out, const struct model *model) {
  struct graph graph = graph_of(model);
  Tf__Signature signature = {MESSAGE(tf__signature), graph.input, graph.output,
                             "tensorflow/serving/predict"};
  Tf__MetaGraph meta_graph = {
      MESSAGE(tf__meta_graph), &(Tf__MetaInfo){MESSAGE(tf__meta_info), "serve"},
      &(Tf__Graph){MESSAGE(tf__graph), graph.nodes.count, graph.nodes.items},
      &(Tf__NamedSignature){MESSAGE(tf__named_signature), "serving_default", &signature}};
  message_write(out, &(Tf__SavedModel){MESSAGE(tf__saved_model), 1, &meta_graph}.base);
  graph_free(&graph);
  return true;
}
