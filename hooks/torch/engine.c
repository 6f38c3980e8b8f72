#include "hooks/torch/engine.h"

#include "common/base/log.h"
#include "common/base/memo.h"
#include "common/linking/patch.h"
#include "hooks/kit/cxx_callback.h"
#include "hooks/torch/inner_ops.h"
#include "hooks/torch/layout.h"
#include "hooks/torch/nodes.h"
#include "hooks/torch/returned_objects.h"
#include "hooks/torch/spans.h"

#include <string.h>

#define CONSTRUCTOR "_ZN2at14RecordFunctionC1ENS_11RecordScopeE"
#define DESTRUCTOR "_ZN2at14RecordFunctionD1Ev"
#define ACCUMULATOR_NUMBER UINT64_MAX
#define WORDS_TO_THREAD 3 /* from a node's sequence number to the id of the thread that made it */

static struct {
  void (*construct)(struct record *, uint8_t scope);
  void (*destroy)(struct record *);
  const void *current_node; /* returns a smart pointer */
  int (*pass_id)(void);
  const uint64_t *(*wanted_nodes)(void); /* a std::unordered_map */
  bool (*keeps_graph)(void);
  void *(*engine)(void);
  void (*queue_callback)(void *engine, struct cxx_callback *);
} real;

static bool is_patched;
static const void *_Atomic evaluator; /* the code that makes a node's first record */
static atomic_int number_word;        /* where a node has its sequence number; 0 until learnt */
static struct memo types;             /* by a node's table of methods */
static AGENT_THREAD_LOCAL const void *last_maker;

/* The engine holds two more references, so dropping ours only has to count. An intrusive pointer is
 * one word. A shared one, in older releases, has its counts behind a second. */
static const uint64_t *running_node(void) {
  void *pointer[2] = {NULL, NULL};
  call_for_object((void *)pointer, real.current_node, 0);
  char *counted = pointer[1] ? pointer[1] : pointer[0];
  if (counted)
    atomic_fetch_sub((atomic_int *)(counted + sizeof(void *)), 1);
  return pointer[0];
}

/* Nodes of custom functions share one class, and are named by an instance. */
static bool is_named_by_class(const char *name) {
  const char *suffix = strstr(name, "Backward");
  const uint64_t *node = running_node();
  const char *const *info =
      node ? ((const char *const *const *)node[0])[-1] : NULL; /* std::type_info */
  return info && strstr(info[1], suffix ? name : "AccumulateGrad");
}

void engine_learn_of_evaluation(const char *name, struct agent_op_type type) {
  const uint64_t *node = is_patched && last_maker ? running_node() : NULL;
  if (!node || memo_find(&types, node[0]))
    return;
  evaluator = last_maker;
  if (is_named_by_class(name))
    memo_put(&types, node[0], (uint64_t)type.family << 32 | type.name);
}

void engine_learn_of_node(const struct record *record) {
  int64_t number = record_sequence_number(record);
  const uint64_t *node = !number_word && evaluator && number > 0 ? running_node() : NULL;
  for (int word = 1; node && word <= 3 && !number_word; word++)
    if (node[word] == (uint64_t)number &&
        node[word + WORDS_TO_THREAD] == record_forward_thread(record))
      number_word = word;
}

bool engine_is_understood(void) {
  return number_word;
}

bool engine_pass_is_plain(void) {
  enum { SIZE_WORD = 3 };
  const uint64_t *wanted = real.wanted_nodes();
  return wanted && !wanted[SIZE_WORD] && !torch.grad_mode_enabled();
}

bool engine_pass_keeps_graph(void) {
  return real.keeps_graph();
}

int engine_pass_id(void) {
  return real.pass_id();
}

static bool manage_call(struct cxx_callback *target, const struct cxx_callback *source,
                        int request) {
  target->state[0] = request == CXX_CALLBACK_CLONE ? source->state[0] : NULL;
  return false;
}

static void invoke_call(const struct cxx_callback *self) {
  ((void (*)(void))self->state[0])();
}

void engine_call_at_end_of_pass(void (*function)(void)) {
  real.queue_callback(real.engine(),
                      &(struct cxx_callback){{(void *)function}, manage_call, invoke_call});
}

uint64_t engine_number_of_maker(const struct tensor *tensor) {
  const uint64_t *node = number_word ? torch.grad_function((tensor_handle)&tensor) : NULL;
  return node ? node[number_word] : UINT64_MAX;
}

void engine_hide(struct torch_thread *thread, uint64_t maker, uint64_t first, uint64_t end) {
  thread->hidden_nodes = (struct hidden_nodes){maker, first, end, real.pass_id(), true};
  span_hide_node(thread);
}

/* Gradients are accumulated as soon as they are ready, so just after the node that made them. */
static bool is_hidden(struct hidden_nodes *hidden, uint64_t maker, uint64_t number) {
  if (number != ACCUMULATOR_NUMBER)
    hidden->had_last = maker == hidden->maker && number >= hidden->first && number < hidden->end;
  return hidden->had_last && real.pass_id() == hidden->pass;
}

/* Returns whether the node's span has begun, so that it needs no record. */
static bool begin_node(const struct record *record) {
  struct torch_thread *thread = this_thread();
  const uint64_t *node = thread_sees_ops(thread) ? running_node() : NULL;
  if (!node)
    return false;
  uint64_t number = node[number_word], maker = node[number_word + WORDS_TO_THREAD];
  if (is_hidden(&thread->hidden_nodes, maker, number)) {
    span_begin_node(thread, record, (struct agent_op_type){0}, number == ACCUMULATOR_NUMBER);
    span_hide_node(thread);
    return true;
  }
  uint64_t type = thread->region.node.name ? 0 : memo_find(&types, node[0]);
  struct place place =
      type && number != ACCUMULATOR_NUMBER ? nodes_find(maker, number) : (struct place){0};
  if (!type || place.fused)
    return false;
  span_begin_node(thread, record, (struct agent_op_type){(agent_name)type, type >> 32, 0},
                  number == ACCUMULATOR_NUMBER)
      ->place = place;
  return true;
}

static void construct(struct record *record, uint8_t scope) {
  last_maker = __builtin_return_address(0);
  if (last_maker == evaluator && number_word && begin_node(record) && inner_ops_hook_is_alone())
    scope = FIRST_UNOBSERVED_SCOPE;
  real.construct(record, scope);
}

static void destroy(struct record *record) {
  real.destroy(record);
  struct torch_thread *thread = current_thread;
  if (thread && thread->depth && thread->read_node == record)
    span_end(thread, record);
}

void engine_start(void) {
  const struct symbol_binding symbols[] = {
      {CONSTRUCTOR, &real.construct},
      {DESTRUCTOR, &real.destroy},
      {"_ZN5torch8autograd16get_current_nodeEv", &real.current_node},
      {"_ZN5torch8autograd25get_current_graph_task_idEv", &real.pass_id},
      {"_ZN5torch8autograd32get_current_graph_task_exec_infoEv", &real.wanted_nodes},
      {"_ZN5torch8autograd33get_current_graph_task_keep_graphEv", &real.keeps_graph},
      {"_ZN5torch8autograd6Engine18get_default_engineEv", &real.engine},
      {"_ZN5torch8autograd6Engine14queue_callbackESt8functionIFvvEE", &real.queue_callback}};
  is_patched = !bind_symbols(torch.handle, symbols, ARRAY_LENGTH(symbols)) &&
               patch_import(torch.handle, DESTRUCTOR, (void *)destroy) &&
               patch_import(torch.handle, CONSTRUCTOR, (void *)construct);
  VLOG("torch", 1, "autograd nodes are %s", is_patched ? "read" : "observed");
}
