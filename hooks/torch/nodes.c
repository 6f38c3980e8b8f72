#include "hooks/torch/nodes.h"

#include "hooks/torch/layout.h"

#include <stdlib.h>

#define REMEMBERED (1U << 18)

struct node {
  _Atomic uint64_t tag; /* its identity, shifted left over `fused` */
  _Atomic agent_site site;
  _Atomic agent_name scope;
};

#define GET(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define SET(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

static uint64_t identity(uint64_t thread_id, uint64_t sequence_number) {
  return (thread_id << 44 ^ sequence_number) << 1;
}

/* A thread starts far from where the last owner of its state did, whose graph may yet be run. */
static struct node *slot(struct node *nodes, uint64_t thread_id, uint64_t sequence_number) {
  return &nodes[(sequence_number + thread_id * 162013) % REMEMBERED];
}

void nodes_place(struct torch_thread *thread, uint64_t end, struct place place) {
  if (thread->next_node >= end)
    return;
  struct node *nodes = GET(thread->nodes);
  if (!nodes)
    thread->nodes = nodes = agent_needs(calloc(REMEMBERED, sizeof *nodes));
  if (!nodes)
    return;
  for (; thread->next_node < end; thread->next_node++) {
    struct node *node = slot(nodes, thread->id, thread->next_node);
    SET(node->tag, identity(thread->id, thread->next_node) | place.fused);
    SET(node->site, place.site);
    SET(node->scope, place.scope);
  }
}

void nodes_rename(struct torch_thread *thread, uint64_t first, agent_name scope) {
  struct node *nodes = GET(thread->nodes);
  for (; nodes && first < thread->next_node; first++)
    SET(slot(nodes, thread->id, first)->scope, scope);
}

struct place nodes_find(uint64_t thread_id, uint64_t sequence_number) {
  for (struct torch_thread *thread = first_thread(); thread; thread = thread->next) {
    struct node *nodes = thread->nodes;
    if (!nodes)
      continue;
    struct node *node = slot(nodes, thread_id, sequence_number);
    uint64_t tag = GET(node->tag);
    if ((tag & ~(uint64_t)1) == identity(thread_id, sequence_number))
      return (struct place){GET(node->site), GET(node->scope), tag & 1, false};
  }
  return (struct place){0};
}

/* A node's sequence number follows its table of methods and its reference counts or pointers, none
 * of which is a small number. */
struct place nodes_find_maker(const struct torch_thread *thread, const struct tensor *tensor) {
  const uint64_t *words = torch.grad_function((tensor_handle)&tensor);
  for (int i = 1; words && i <= 3; i++)
    if (words[i] < thread->next_node)
      return nodes_find(thread->id, words[i]);
  return (struct place){0};
}
