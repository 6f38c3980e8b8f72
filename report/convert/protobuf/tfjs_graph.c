/* TF.js's graph model: a GraphDef in protobuf's JSON, with the constants in a file of their own. */
#include "common/base/text.h"
#include "report/convert/protobuf/graph_def.h"
#include "report/convert/tfjs.h"

#include <inttypes.h>
#include <string.h>

static const char *const type_names[] = {
    [TF_FLOAT] = "DT_FLOAT", [TF_INT32] = "DT_INT32", [TF_BOOL] = "DT_BOOL"};

static void write_shape(struct json *json, const char *key, const Tf__Shape *shape) {
  json_open(json, key, '{');
  json_open(json, "dim", '[');
  for (size_t axis = 0; axis < shape->n_dims; axis++) {
    json_open(json, NULL, '{');
    json_string(json, "size", TEXT_OF(text_addf, "%" PRId64, shape->dims[axis]->size));
    json_close(json, '}');
  }
  json_close(json, ']');
  json_close(json, '}');
}

/* Protobuf's JSON has bytes in base64, and a graph holds only these three. */
static const char *in_base64(const char *text) {
  return !strcmp(text, "SAME") ? "U0FNRQ==" : !strcmp(text, "VALID") ? "VkFMSUQ=" : "TkhXQw==";
}

static void write_attr(struct json *json, const char *key, const Tf__AttrValue *value) {
  json_open(json, key, '{');
  if (value->has_type)
    json_string(json, "type", type_names[value->type]);
  if (value->has_flag)
    json_bool(json, "b", value->flag);
  if (value->text)
    json_string(json, "s", in_base64(value->text));
  if (value->shape)
    write_shape(json, "shape", value->shape);
  if (value->list) {
    json_open(json, "list", '{');
    json_integers(json, "i", value->list->integers, value->list->n_integers);
    json_close(json, '}');
  }
  if (value->tensor) {
    json_open(json, "tensor", '{');
    json_string(json, "dtype", type_names[value->tensor->dtype]);
    write_shape(json, "tensorShape", value->tensor->shape);
    json_close(json, '}');
  }
  json_close(json, '}');
}

static void write_node(struct json *json, const Tf__Node *node) {
  json_open(json, NULL, '{');
  json_string(json, "name", node->name);
  json_string(json, "op", node->op);
  json_open(json, "input", '[');
  for (size_t i = 0; i < node->n_inputs; i++)
    json_string(json, NULL, node->inputs[i]);
  json_close(json, ']');
  json_open(json, "attr", '{');
  for (size_t i = 0; i < node->n_attrs; i++)
    write_attr(json, node->attrs[i]->key, node->attrs[i]->value);
  json_close(json, '}');
  json_close(json, '}');
}

static const Tf__Tensor *constant_of(const Tf__Node *node) {
  return node->attrs[node->n_attrs - 1]->value->tensor;
}

static void list_constant(struct json *json, const char *name, const Tf__Tensor *tensor) {
  static const char *const names[] = {
      [TF_FLOAT] = "float32", [TF_INT32] = "int32", [TF_BOOL] = "bool"};
  int64_t sizes[MODEL_MAX_RANK];
  for (size_t axis = 0; axis < tensor->shape->n_dims; axis++)
    sizes[axis] = tensor->shape->dims[axis]->size;
  tfjs_list_weights(json, name, sizes, tensor->shape->n_dims, names[tensor->dtype]);
}

bool write_tfjs_graph(FILE *out, const struct model *model) {
  struct graph graph = graph_of(model);
  struct json json = {.out = out};
  tfjs_begin(&json, "graph-model");
  json_open(&json, "versions", '{');
  json_close(&json, '}');
  json_open(&json, "node", '[');
  for (size_t i = 0; i < graph.nodes.count; i++)
    write_node(&json, graph.nodes.items[i]);
  json_close(&json, ']');
  tfjs_begin_weights(&json);
  for (size_t i = 0; i < graph.nodes.count; i++)
    if (constant_of(graph.nodes.items[i]))
      list_constant(&json, graph.nodes.items[i]->name, constant_of(graph.nodes.items[i]));
  tfjs_end(&json);
  graph_free(&graph);
  return true;
}

bool write_tfjs_graph_weights(FILE *out, const struct model *model) {
  struct graph graph = graph_of(model);
  for (size_t i = 0; i < graph.nodes.count; i++) {
    const Tf__Tensor *tensor = constant_of(graph.nodes.items[i]);
    if (tensor)
      fwrite(tensor->content.data, 1, tensor->content.len, out);
  }
  graph_free(&graph);
  return true;
}
