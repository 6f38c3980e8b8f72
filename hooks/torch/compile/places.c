#include "hooks/torch/compile/places.h"

#include "common/base/memo.h"
#include "hooks/kit/roles.h"
#include "hooks/torch/compile/nodes.h"
#include "hooks/torch/host.h"
#include "hooks/torch/modules.h"
#include "hooks/torch/tensors.h"

#include <stdlib.h>
#include <string.h>

/* ---- Modules. A node lists those that were running, outermost first, as id: (source, class). ----
 */

/* The source is an expression such as L['self'].actor, which Dynamo's guards evaluate too. */
static void read_module(const py_object *address, py_object *source, py_object *tracer) {
  py_object *names =
      py_build("{sOsO}", "L", py_get(tracer, "local_scope"), "G", py_get(tracer, "global_scope"));
  py_object *module = py_call(py_import("builtins"), "eval", "(OO)", source, names);
  if (!py_forgive() && module == address)
    modules_read(module);
}

void places_note_modules(struct graph *graph, py_object *node, py_object *tracer) {
  py_object *stack = fx_meta(node, "nn_module_stack");
  PY_EACH (key, stack) {
    if (py.PyDict_GetItemString(graph->scopes, py_text(key)))
      continue;
    const py_object *address = (py_object *)strtoull(py_text(key), NULL, 10);
    bool in_model;
    if (!module_path(address, &in_model))
      read_module(address, py_item(py_call(stack, "get", "(O)", key), 0), tracer);
    agent_name path = module_path(address, &in_model);
    py_call(graph->scopes, "setdefault", "(O(Ii))", key, path, in_model);
  }
}

agent_name places_first_weight(const struct graph_run *run) {
  struct agent_view view;
  agent_name name = 0;
  for (ssize_t i = 0; i < run->graph->input_count && !name; i++)
    if (run->inputs[i].is_parameter && tensor_view(tensor_of_object(run->inputs[i].value), &view))
      agent_role_of(&view, &name);
  return name;
}

/* If layers.0.bias has become layers.3.bias, then layers.0.attention is layers.3.attention. */
static agent_name move_path(agent_name path, agent_name first, agent_name now) {
  const char *from = agent_text_of(first), *to = agent_text_of(now), *text = agent_text_of(path);
  size_t from_length = strlen(from), to_length = strlen(to);
  for (size_t i = from_length, j = to_length; i && j && from[i - 1] == to[j - 1]; i--, j--)
    if (from[i - 1] == '.') {
      from_length = i - 1;
      to_length = j - 1;
    }
  if (!from_length || !to_length || strncmp(text, from, from_length) != 0 ||
      (text[from_length] && text[from_length] != '.'))
    return path;
  char moved[512];
  struct text joined = TEXT_OVER(moved);
  text_addf(&joined, "%.*s%s", (int)to_length, to, text + from_length);
  return agent_name_of(moved);
}

static void find_module(const struct graph_run *run, py_object *node, struct place *place) {
  const struct graph *graph = run->graph;
  agent_name path = 0;
  PY_EACH (key, fx_meta(node, "nn_module_stack")) {
    py_object *known = py.PyDict_GetItemString(graph->scopes, py_text(key));
    if (!py_integer(py_item(known, 0)))
      continue;
    path = (agent_name)py_integer(py_item(known, 0));
    place->in_model = py_integer(py_item(known, 1));
  }
  if (path && run->place.scope != graph->first_scope)
    place->scope = move_path(path, graph->first_scope, run->place.scope);
  else if (path)
    place->scope = move_path(path, graph->first_weight, places_first_weight(run));
}

/* ---- Lines. A node has its stack as the text of a traceback. ---- */

/* Cuts up `line`, which the frame then points into. */
static bool read_frame(char *line, struct agent_frame *frame) {
  static const char before_file[] = "  File \"", before_line[] = "\", line ",
                    before_name[] = ", in ";
  char *end = starts_with(line, before_file) ? strstr(line, before_line) : NULL;
  if (!end)
    return false;
  *end = '\0';
  frame->file = line + strlen(before_file);
  frame->line = (uint32_t)strtoul(end + strlen(before_line), &end, 10);
  frame->function =
      function_as_written(starts_with(end, before_name) ? end + strlen(before_name) : "");
  frame->role = python_role_of(frame->file);
  return true;
}

static agent_site site_of_traceback(const char *traceback, agent_site caller) {
  uint64_t key = hash_combine(hash_bytes(traceback, strlen(traceback)), caller);
  agent_site site = agent_site_find(key);
  char *lines = site ? NULL : agent_needs(strdup(traceback));
  if (!lines)
    return site;
  struct agent_frame frames[AGENT_MAX_FRAMES] = {0};
  size_t count = 0;
  for (char *start; count < AGENT_MAX_FRAMES; *start = '\0') {
    start = strrchr(lines, '\n');
    count += read_frame(start ? start + 1 : lines, &frames[count]);
    if (!start)
      break;
  }
  site = agent_site_add_inside(key, frames, count, caller);
  free(lines);
  return site;
}

struct place places_of_node(const struct graph_run *run, py_object *node) {
  struct place place = run->place;
  place.site = site_of_traceback(py_text(fx_meta(node, "stack_trace")), run->place.site);
  find_module(run, node, &place);
  return place;
}
