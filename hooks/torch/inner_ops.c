#include "hooks/torch/inner_ops.h"

#include "common/base/log.h"
#include "common/linking/patch.h"
#include "hooks/torch/returned_objects.h"
#include "hooks/torch/threads.h"

#include <string.h>

/* The dispatcher asks this, before each op, who observes it. */
#define OBSERVERS_OF_SCOPE "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE"

enum { SCOPE_OF_OPS, SCOPE_OF_NODES };

/* std::optional<at::StepCallbacks>. While the callbacks are inline, it needs no destructor. */
struct observers {
  const void *callbacks;
  uint32_t count, capacity;
  struct {
    const void *start;
    record_end_callback *end;
  } inline_callbacks[4];
  uint64_t thread_id;
  uint8_t scope;
  bool needs_inputs, needs_outputs, needs_ids;
  _Alignas(8) bool has_value;
};

static const void *real_function, *own_start;

static struct observers *real_observers(struct observers *observers, uint8_t scope) {
  call_for_object(observers, real_function, scope);
  return observers;
}

static bool is_only_the_hook(const struct observers *observers) {
  return observers->has_value && observers->count == 1 &&
         observers->callbacks == observers->inline_callbacks &&
         observers->inline_callbacks[0].start == own_start;
}

static AGENT_THREAD_LOCAL bool was_alone;

bool inner_ops_hook_is_alone(void) {
  struct observers observers;
  return was_alone = was_alone && is_only_the_hook(real_observers(&observers, SCOPE_OF_OPS));
}

/* With a profiler listening too, every op stays observed. A custom op could start one. */
static struct observers *observers_of(struct observers *observers, uint8_t scope) {
  const struct operator_info *outer = running_operator();
  const struct torch_thread *thread = current_thread;
  bool is_read = scope == SCOPE_OF_NODES && thread && thread->read_node &&
                 thread->spans[thread->depth].record == thread->read_node;
  bool is_unwanted = outer ? outer->is_built_in && scope == SCOPE_OF_OPS : is_read;
  if (!is_unwanted || !was_alone) {
    bool is_alone = is_only_the_hook(real_observers(observers, scope));
    was_alone = scope == SCOPE_OF_OPS ? is_alone : was_alone;
    if (!is_alone || !(outer || ops_are_hidden()))
      return observers;
  }
  observers->has_value = false;
  return observers;
}
OBJECT_RETURNING_ENTRY(observers_entry, observers_of);

/* The answer must fill the fields above and no more. */
static bool layout_is_as_expected(void) {
  enum { UNTOUCHED = 0xA5 };
  struct observers answer[4];
  memset(answer, UNTOUCHED, sizeof answer);
  real_observers(answer, SCOPE_OF_OPS);
  const uint8_t *bytes = (const uint8_t *)answer;
  for (size_t i = sizeof *answer; i < sizeof answer; i++)
    if (bytes[i] != UNTOUCHED)
      return false;
  return bytes[offsetof(struct observers, has_value)] == 1 &&
         answer->capacity == ARRAY_LENGTH(answer->inline_callbacks) &&
         answer->callbacks == answer->inline_callbacks && answer->thread_id == torch.thread_id();
}

void inner_ops_hide_from(const void *start) {
  struct symbol_binding binding = {OBSERVERS_OF_SCOPE, &real_function};
  own_start = start;
  bool is_done = !bind_symbols(torch.handle, &binding, 1) && layout_is_as_expected() &&
                 patch_import(torch.handle, OBSERVERS_OF_SCOPE, (void *)observers_entry);
  VLOG("torch", 1, "inner ops are %s", is_done ? "hidden" : "observed");
}
