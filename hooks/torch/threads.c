#include "hooks/torch/threads.h"
#include "hooks/kit/frames.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

static _Atomic(struct torch_thread *) threads;
AGENT_THREAD_LOCAL struct torch_thread *current_thread;
static pthread_key_t exit_key;
atomic_bool has_process_group;

bool grow_array(void *items, size_t *capacity, size_t item_size) {
  void *memory;
  size_t larger = 2 * *capacity + 16;
  memcpy(&memory, items, sizeof memory);
  if (!(memory = agent_needs(realloc(memory, larger * item_size))))
    return false;
  memcpy(items, &memory, sizeof memory);
  *capacity = larger;
  return true;
}

static void give_back(void *state) {
  struct torch_thread *thread = state;
  current_thread = NULL;
  thread->taken = false;
}

bool threads_start(void) {
  return pthread_key_create(&exit_key, give_back) == 0;
}

struct torch_thread *first_thread(void) {
  return threads;
}

static struct torch_thread *take_state(void) {
  for (struct torch_thread *thread = threads; thread; thread = thread->next)
    if (!thread->taken && !atomic_exchange(&thread->taken, true))
      return thread;
  struct torch_thread *thread = agent_needs(calloc(1, sizeof *thread));
  if (!thread)
    return NULL;
  thread->taken = true;
  thread->next = threads;
  while (!atomic_compare_exchange_weak(&threads, &thread->next, thread))
    continue;
  return thread;
}

const struct operator_info *running_operator(void) {
  return current_thread && current_thread->call.record ? current_thread->call.info : NULL;
}

bool ops_are_hidden(void) {
  return current_thread && current_thread->is_hidden;
}

/* Older releases give those no name, though they name their other threads. */
static bool is_gloos_thread(void) {
  char name[16] = "";
  struct python_frame frame;
  prctl(PR_GET_NAME, name);
  if (starts_with(name, "pt_"))
    return !strcmp(name, "pt_gloo_runloop");
  return has_process_group && !python_innermost_frame(&frame);
}

struct torch_thread *this_thread(void) {
  if (current_thread)
    return current_thread;
  struct torch_thread *thread = take_state();
  if (!thread)
    return NULL;
  thread->call.record = NULL;
  thread->is_in_collective = is_gloos_thread();
  thread->waiting_frame = NULL;
  thread->read_node = NULL;
  thread->hidden_nodes = (struct hidden_nodes){0};
  thread->study = NULL;
  thread->rerun.caller = 0;
  thread->is_in_guarded_call = thread->is_in_guarded_update = false;
  thread->depth = thread->compile_depth = thread->traits = 0;
  thread->is_hidden = thread->is_replaying = false;
  thread->spans[0].context = (struct context){0};
  thread->unnamed = (struct unnamed_module){0};
  thread->region = thread->earlier_region = (struct region){0};
  thread->id = torch.thread_id();
  thread->next_node = torch.next_sequence_number();
  pthread_setspecific(exit_key, thread);
  return current_thread = thread;
}
