/* The autograd graph, for TensorBoard. */
#include "runtime/toolkit/summary.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct vertex {
  const tfc_tensor *tensor; /* first, so that a pointer to one is a key */
  struct vertex *next;
  struct vertex *inputs[MAX_INPUTS];
  const char *input_names[MAX_INPUTS];
  char *name;
  unsigned namesakes;
};

struct walk {
  context *cx;
  void *by_tensor, *by_name;
  struct vertex *first;
  size_t count;
};

static int compare_tensors(const void *a, const void *b) {
  uintptr_t left = (uintptr_t)((const struct vertex *)a)->tensor;
  uintptr_t right = (uintptr_t)((const struct vertex *)b)->tensor;
  return (left > right) - (left < right);
}

static int compare_names(const void *a, const void *b) {
  return strcmp(((const struct vertex *)a)->name, ((const struct vertex *)b)->name);
}

/* Adds it to the list behind `after`, unless it is known. */
static struct vertex *visit(struct walk *walk, const tfc_tensor *tensor, struct vertex **after) {
  struct vertex **known =
      tfind(&(struct vertex){.tensor = tensor}, &walk->by_tensor, compare_tensors);
  struct vertex *vertex = known ? NULL : allocate_record(walk->cx, sizeof *vertex);
  if (!vertex)
    return known ? *known : NULL;
  *vertex = (struct vertex){.tensor = tensor, .next = *after};
  *after = vertex;
  walk->count++;
  if (!tsearch(vertex, &walk->by_tensor, compare_tensors))
    fail(walk->cx, TFC_ERROR_OUT_OF_MEMORY, "out of memory for the graph");
  return vertex;
}

static const char *type_of(const tfc_tensor *x) {
  return x->node ? op_table[x->node->request.op].name : x->is_parameter ? "Parameter" : "Input";
}

static void give_name(struct walk *walk, struct vertex *vertex) {
  const tfc_tensor *x = vertex->tensor;
  const char *scope = x->node && x->node->scope ? x->node->scope : "";
  const char *base = x->node ? type_of(x) : x->name && *x->name ? x->name : "input";
  size_t room = strlen(scope) + strlen(base) + 16;
  if (!(vertex->name = allocate_record(walk->cx, room)))
    return;
  size_t length = snprintf(vertex->name, room, "%s%s%s", scope, *scope ? "/" : "", base);
  /* These mean a slot and a control edge. */
  for (char *mark; (mark = strpbrk(vertex->name, ":^"));)
    *mark = '.';
  struct vertex **holder = tsearch(vertex, &walk->by_name, compare_names);
  for (struct vertex *first = holder ? *holder : NULL; holder && *holder != vertex;) {
    snprintf(vertex->name + length, room - length, "_%u", ++first->namesakes);
    holder = tsearch(vertex, &walk->by_name, compare_names);
  }
  summary_need_text(walk->cx, vertex->name, "a name in the graph");
}

static void write_graph(struct walk *walk, struct event_target target) {
  struct graph_node *nodes = allocate_record(walk->cx, (walk->count + 1) * sizeof *nodes),
                    *at = nodes;
  for (struct vertex *vertex = walk->first; nodes && vertex; vertex = vertex->next, at++) {
    const tfc_shape *shape = &vertex->tensor->shape;
    *at = (struct graph_node){
        vertex->name, type_of(vertex->tensor), vertex->input_names, 0, shape->dims, shape->rank};
    for (; at->input_count < MAX_INPUTS && vertex->inputs[at->input_count]; at->input_count++)
      vertex->input_names[at->input_count] = vertex->inputs[at->input_count]->name;
  }
  if (HAS_PROTOBUF && nodes && !event_write_graph(target, nodes, walk->count))
    fail(walk->cx, TFC_ERROR_OUT_OF_MEMORY, "out of memory for the graph");
  free(nodes);
}

static void leave_alone(void *vertex) {
  (void)vertex;
}

tfc_status tfc_summary_graph_at(const tfc_site *site, tfc_summary *writer, tfc_tensor *output) {
  context cx = CONTEXT(site);
  struct walk walk = {.cx = &cx};
  if (!summary_begin(&cx, writer, "") || !need_tensor(&cx, output))
    return context_end(&cx);
  if (output->node)
    visit(&walk, output, &walk.first);
  else
    fail(&cx, TFC_ERROR_ARGUMENT,
         "%s has no graph; call this before tfc_backward, with gradients on",
         name_or_default(output));
  for (struct vertex *at = walk.first; at && cx.status == TFC_OK; at = at->next) {
    give_name(&walk, at);
    const node *made_by = at->tensor->node;
    for (int i = 0; made_by && i < MAX_INPUTS && made_by->request.inputs[i]; i++)
      at->inputs[i] = visit(&walk, made_by->request.inputs[i], &at->next);
  }
  if (cx.status == TFC_OK)
    write_graph(&walk, summary_place(writer, 0));
  tdestroy(walk.by_tensor, leave_alone);
  tdestroy(walk.by_name, leave_alone);
  for (struct vertex *at; (at = walk.first); free(at)) {
    walk.first = at->next;
    free(at->name);
  }
  return summary_end(&cx, writer);
}
