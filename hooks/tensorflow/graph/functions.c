#include "hooks/tensorflow/graph/functions.h"

#include "common/base/text.h"
#include "hooks/tensorflow/abi/proto.h"
#include "hooks/tensorflow/registry.h"

#include <string.h>

static struct graph unknown_graph;
struct function unknown_function = {.graph = &unknown_graph, .stem = "a loaded function"};

/* Removes a final "_12". Returns false if there is none. */
static bool drop_number(struct tf_bytes *name) {
  size_t end = name->length;
  while (end && name->data[end - 1] >= '0' && name->data[end - 1] <= '9')
    end--;
  if (!end || end == name->length || name->data[end - 1] != '_')
    return false;
  name->length = end - 1;
  return true;
}

/* Derived names are like NAME_partitioned_123_0[ATTRIBUTES] or NAME_specialized_for_CALL. */
struct function *function_named(struct tf_bytes name) {
  const char *end = memchr(name.data, '[', name.length);
  for (end = end ? end : name.data + name.length; end;
       end = memrchr(name.data, '_', end - name.data)) {
    struct function *function =
        registry_find(FUNCTION_BY_NAME, hash_bytes(name.data, end - name.data));
    if (function)
      return function;
  }
  return NULL;
}

static struct tf_bytes stem_of(struct tf_bytes name) {
  static const char *const prefixes[] = {"__inference_", "__forward_"};
  while (drop_number(&name))
    continue;
  for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++) {
    size_t length = strlen(prefixes[i]);
    if (name.length > length && memcmp(name.data, prefixes[i], length) == 0)
      return (struct tf_bytes){name.data + length, name.length - length};
  }
  return name;
}

const struct function *function_resembling(struct tf_bytes name) {
  struct tf_bytes stem = stem_of(name);
  return registry_find(FUNCTION_BY_STEM, hash_bytes(stem.data, stem.length));
}

struct function *function_of_session(const void *session) {
  struct function *function = registry_find(FUNCTION_BY_SESSION, (uintptr_t)session);
  return function ? function : &unknown_function;
}

struct node *function_argument(const struct function *function, int index) {
  return index < function->argument_count ? function->arguments[index].node : NULL;
}

struct node *function_result(const struct function *function, int index) {
  return index < function->result_count ? function->results[index].node : NULL;
}

static struct function *new_function(const tf_graph *address) {
  struct function *function = registry_allocate(sizeof *function);
  if (function)
    function->graph = graph_at(address) ? graph_at(address) : &unknown_graph;
  return function;
}

/* Returns how many were kept. */
static int keep_edges(struct edge **edges, const struct tf_output *outputs, int count) {
  if (count <= 0 || !(*edges = registry_allocate(count * sizeof **edges)))
    return 0;
  for (int i = 0; i < count; i++)
    (*edges)[i] = (struct edge){node_at(outputs[i].operation), outputs[i].index};
  return count;
}

static void name_function(struct function *function, struct tf_bytes name) {
  char stem[256];
  function->stem = registry_copy(BYTES_COPY(stem, stem_of(name)));
  function->namesake = function_resembling(name);
  registry_put(FUNCTION_BY_STEM, hash_string(stem), function);
  registry_put(FUNCTION_BY_NAME, hash_bytes(name.data, name.length), function);
}

TF_INTERPOSE(void *, graph_to_function, "TF_GraphToFunctionWithControlOutputs",
             (const tf_graph *graph, const char *name, unsigned char append_hash,
              int operation_count, void *operations, int input_count,
              const struct tf_output *inputs, int output_count, const struct tf_output *outputs,
              void *output_names, int control_count, void *controls, void *control_names,
              void *options, const char *description, tf_status *status)) {
  void *made = real_graph_to_function()(
      graph, name, append_hash, operation_count, operations, input_count, inputs, output_count,
      outputs, output_names, control_count, controls, control_names, options, description, status);
  struct function *function = made && tf_watching() ? new_function(graph) : NULL;
  if (function) {
    function->argument_count = keep_edges(&function->arguments, inputs, input_count);
    function->result_count = keep_edges(&function->results, outputs, output_count);
    name_function(function, bytes_of(tf.TF_FunctionName(made)));
  }
  return made;
}

TF_INTERPOSE(void *, new_session, "TF_NewSession",
             (tf_graph * graph, const void *options, tf_status *status)) {
  void *session = real_new_session()(graph, options, status);
  if (session && tf_watching())
    registry_put(FUNCTION_BY_SESSION, (uintptr_t)session, new_function(graph));
  return session;
}
