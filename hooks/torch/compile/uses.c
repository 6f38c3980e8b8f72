#include "hooks/torch/compile/uses.h"

#include "hooks/torch/compile/nodes.h"
#include "hooks/torch/host.h"
#include "hooks/torch/tensors.h"

static uint32_t trait_of(const char *name) {
  return is_among(name, "isnan isinf isfinite")                          ? AGENT_OP_TESTS
         : is_among(name, "argmax argmin topk sort argsort multinomial") ? AGENT_OP_DECIDES
                                                                         : 0;
}

void uses_find(struct graph *graph, py_object *module, py_object *inputs) {
  py_object *nodes = py_tuple(py_get(module, "graph.nodes")), *sources = py_build("{}");
  py_object *results = py_item(py_get(py_item(nodes, py_length(nodes) - 1), "args"), 0);
  graph->direct_uses = py_keep(py_build("[]"));
  if (py_is(results, PY_TUPLE) || py_is(results, PY_LIST))
    PY_EACH (result, results)
      py_call(sources, "setdefault", "(On)", result, result_index);
  PY_EACH (input, inputs)
    py_call(sources, "setdefault", "(On)", input, SOURCE_OF_INPUT(input_index));
  PY_EACH (node, nodes) {
    uint32_t trait =
        fx_is(node, "call_function") || fx_is(node, "call_method") ? trait_of(fx_name(node)) : 0;
    py_object *operand = trait ? py_item(py_tuple(py_get(node, "all_input_nodes")), 0) : NULL;
    py_object *source = operand ? py_call(sources, "get", "(O)", operand) : NULL;
    char name[64];
    struct text text = TEXT_OVER(name);
    if (!source || source == py.none) {
      graph->indirect_uses |= trait;
      continue;
    }
    text_addf(&text, "aten::%s", fx_name(node));
    py_call(graph->direct_uses, "append", "((OII))", source, agent_name_of(name), trait);
  }
}

static bool has_weights(const struct graph_run *run) {
  for (ssize_t i = 0; i < run->graph->input_count; i++)
    if (run->inputs[i].is_parameter)
      return true;
  return false;
}

uint32_t uses_traits_of(const struct graph_op *region) {
  uint32_t possible = AGENT_OP_DECIDES;
  for (uint32_t i = 0; i < region->op.output_count && region->sources[i] >= 0; i++) {
    const struct agent_view *result = &region->op.outputs[i];
    possible &= view_is_float(result) ? ~AGENT_OP_DECIDES : ~0;
    possible |= result->dtype == DTYPE_BOOL ? AGENT_OP_TESTS : 0;
  }
  uint32_t traits = region->run->graph->indirect_uses & possible;
  if (traits & AGENT_OP_DECIDES && !region->run->is_in_optimizer && has_weights(region->run))
    agent_blind("a compiled model that returns only its decisions, such as an argmax",
                "return the scores from it too, or set TFC_UNFUSE=1");
  return traits;
}

void uses_report(struct torch_thread *thread, const struct graph_run *run, py_object *results) {
  PY_EACH (use, run->graph->direct_uses) {
    ssize_t source = py_integer(py_item(use, 0));
    py_object *operand =
        source < 0 ? run->inputs[SOURCE_OF_INPUT(source)].value : py_item(results, source);
    struct agent_op_type type = {py_integer(py_item(use, 1)),
                                 .traits = py_integer(py_item(use, 2))};
    struct agent_view view;
    struct place unused;
    if (!tensor_view(tensor_of_object(operand), &view))
      continue;
    struct agent_op op = op_here(thread, type, &unused);
    op.site = run->place.site;
    op.inputs = &view;
    op.input_count = 1;
    agent_op_begin(&op);
    raise_if_stop(agent_op_end(&op));
  }
}
