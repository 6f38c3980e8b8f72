#include "hooks/torch/compile/graph.h"

#include <stdlib.h>

static void free_graph(py_object *capsule) {
  struct graph *graph = held_by(capsule);
  py_object *objects[] = {graph->compiled, graph->nodes,       graph->root,      graph->constants,
                          graph->scopes,   graph->direct_uses, graph->generators};
  for (size_t i = 0; i < ARRAY_LENGTH(objects); i++)
    py.Py_DecRef(objects[i]);
  free(graph);
}

static py_object *capsule_of(void *memory, void (*destroy)(py_object *)) {
  py_object *capsule = agent_needs(memory) ? py.PyCapsule_New(memory, NULL, destroy) : NULL;
  if (!capsule)
    free(memory);
  return py_temporary(capsule);
}

py_object *graph_new(ssize_t input_count) {
  static uint32_t count;
  py_object *capsule = capsule_of(calloc(1, sizeof(struct graph) + input_count), free_graph);
  if (!capsule)
    return NULL;
  struct graph *graph = held_by(capsule);
  graph->id = ++count;
  graph->input_count = input_count;
  return capsule;
}

static void free_run(py_object *capsule) {
  struct graph_run *run = held_by(capsule);
  for (ssize_t i = 0; i < run->graph->input_count; i++) {
    py.Py_DecRef(run->inputs[i].value);
    py.Py_DecRef(run->inputs[i].copy);
    py.Py_DecRef(run->inputs[i].grad_fn);
  }
  py_object *objects[] = {run->autocast_types[0],
                          run->autocast_types[1],
                          run->generators,
                          run->before,
                          run->after,
                          run->seeded,
                          run->owner};
  for (size_t i = 0; i < ARRAY_LENGTH(objects); i++)
    py.Py_DecRef(objects[i]);
  agent_replay_release(run->reserved_bytes);
  free(run);
}

py_object *graph_run_new(py_object *owner) {
  struct graph *graph = held_by(owner);
  py_object *capsule = capsule_of(
      calloc(1, sizeof(struct graph_run) + graph->input_count * sizeof(struct kept_input)),
      free_run);
  if (!capsule)
    return NULL;
  struct graph_run *run = held_by(capsule);
  run->graph = graph;
  run->owner = py_keep(owner);
  return capsule;
}
