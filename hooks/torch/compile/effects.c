#include "hooks/torch/compile/effects.h"

#include "hooks/torch/compile/nodes.h"

#include <string.h>

#define PURE_HIGHER_ORDER_OPS                                                                      \
  "tag_activation_checkpoint wrap wrap_with_autocast wrap_with_set_grad_enabled invoke_subgraph "  \
  "autograd_function_apply cond while_loop scan associative_scan map_impl flex_attention "         \
  "out_dtype triton_kernel_wrapper_mutation"
#define NAMES_WITH_EFFECTS                                                                         \
  "print _print setattr backward register_hook retain_grad record_stream share_memory_ "           \
  "manual_seed"
#define ASSERTING_NAMES "binary_cross_entropy multinomial bernoulli bernoulli_ poisson normal"

static void refuse(struct graph *graph, const char *what, const char *name, const char *why) {
  char reason[256];
  struct text text = TEXT_OVER(reason);
  text_addf(&text, "it calls %s%s%s", what, name, why);
  if (!graph->refusal)
    graph->refusal = agent_name_of(reason);
}

/* Only PyTorch's own functions are known to be pure. Even a custom op that declares no effects may
 * print, count its calls or wait for other ranks. */
static bool is_pure(py_object *target, const char *module, const char *name) {
  if (!*module)
    return strstr(py_class_name(target), "descriptor") || strstr(py_class_name(target), "-wrapper");
  if (!strcmp(module, "torch.ops.higher_order"))
    return is_among(name, PURE_HIGHER_ORDER_OPS);
  if (starts_with(module, "torch._ops."))
    return is_among(module, "torch._ops.aten torch._ops.prims");
  if (!strcmp(module, "torch._dynamo.utils")) /* NumPy code, traced into PyTorch's */
    return starts_with(py_class_name(target), "numpy_") || starts_with(name, "numpy_");
  if (starts_with(module, "torch._dynamo") || starts_with(module, "torch.cuda"))
    return false;
  return is_among(module, "torch builtins math operator _operator") ||
         starts_with(module, "torch.") || starts_with(module, "einops");
}

static void note_function(struct graph *graph, py_object *node, const char *name) {
  py_object *target = py_get(node, "target");
  const char *module = py_text(py_temporary(py_attribute(target, "__module__")));
  if (strstr(module, "c10d") || starts_with(module, "torch.distributed."))
    refuse(graph, "the collective ", name, "");
  else if (target && !is_pure(target, module, name))
    refuse(graph, "", name, ", which may have effects");
}

/* Ops on lists of tensors leave the versions of examples as they are. */
static bool writes_lists(const char *name) {
  return (starts_with(name, "_foreach_") || starts_with(name, "_fused_") ||
          starts_with(name, "_amp_")) &&
         name[strlen(name) - 1] == '_';
}

void effects_note_node(struct graph *graph, py_object *node) {
  bool is_function = fx_is(node, "call_function");
  const char *name = fx_name(node);
  if (fx_is(node, "call_module"))
    refuse(graph, "the module ", name, ", which the compiler did not trace");
  if (!is_function && !fx_is(node, "call_method"))
    return;
  if (is_among(name, NAMES_WITH_EFFECTS))
    refuse(graph, "", name, ", which has effects");
  if (is_function)
    note_function(graph, node, name);
  if (is_among(name, ASSERTING_NAMES))
    graph->asserting_op = agent_name_of(name);
  graph->has_statistics |= strstr(name, "batch_norm") || strstr(name, "instance_norm");
  graph->may_write_any |=
      writes_lists(name) || is_among(name, "_get_data_attr triton_kernel_wrapper_mutation");
}

/* Tracing has written the node's example. That of an inference tensor has no version. */
static bool was_written(py_object *node) {
  py_object *example = fx_meta(node, "example_value");
  long version = py_integer(py_temporary(py_attribute(example, "_version")));
  return py_forgive() || version;
}

static bool is_in_argument(py_object *user, ssize_t index, py_object *node) {
  py_object *argument = py_item(py_get(user, "args"), index);
  if (!py_is(argument, PY_LIST) && !py_is(argument, PY_TUPLE))
    return argument == node;
  return py_is_true(py_call(argument, "__contains__", "(O)", node));
}

/* A fused optimizer writes all but its second list, which has the gradients. */
static bool is_written_uncounted(py_object *node, int depth) {
  enum { MOST_VIEWS = 4 };
  PY_EACH (user, py_get(node, "users")) {
    const char *name = fx_name(user);
    if (writes_lists(name) && (starts_with(name, "_fused_") ? !is_in_argument(user, 1, node)
                                                            : is_in_argument(user, 0, node)))
      return true;
    if (!strcmp(name, "_get_data_attr") && was_written(user))
      return true;
    if (is_among(name, "_get_data_attr detach view view_as_real flatten getitem") &&
        depth < MOST_VIEWS && is_written_uncounted(user, depth + 1))
      return true;
  }
  return false;
}

enum input_use effects_on_input(py_object *node) {
  return is_written_uncounted(node, 0) ? INPUT_WRITTEN_UNCOUNTED
         : was_written(node)           ? INPUT_WRITTEN
                                       : INPUT_READ;
}
