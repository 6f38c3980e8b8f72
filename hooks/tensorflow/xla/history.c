#include "hooks/tensorflow/xla/history.h"

#include "common/base/system.h"
#include "hooks/tensorflow/registry.h"

#include <stdlib.h>
#include <string.h>

/* A new buffer costs about 1 ns for each byte, most of it in page faults. */
#define NS_OF_WORK_PER_BYTE 100
#define BYTES_FREE_TO_HOLD (64 << 10)
#define MOST_CALLS 1024
#define MOST_BYTES_COPIED 4096
#define LOG_BYTES (1 << 20)
#define IDLE_NS 10000000000U
#define NO_ROOM "its variables and inputs did not fit in TFC_REPLAY_SIZE"

/* As the last call left it. */
struct variable {
  const void *identity;
  const struct tf_buffer *buffer, *held;
  uint32_t writes;
  bool is_only_read, is_kept;
};

/* One for each kernel. It is never freed, though what it holds is. */
struct xla_history {
  atomic_bool is_busy;
  struct xla_history *next;
  /* The calls lie in one block. A small block for each would pin the holes that XLA's large
   * temporaries leave in the heap, which then grows by hundreds of MB. */
  char *log;
  size_t log_size, log_used;
  struct xla_call *first, *last;
  uint64_t reserved_bytes;
  uint64_t call_count, run_ns, input_bytes; /* since `first` */
  uint64_t written_bytes, last_ns;
  bool has_run;
  int input_count;
  struct variable variables[]; /* by input */
};

static struct xla_history *_Atomic histories;
static _Atomic uint32_t write_counts[1 << 14]; /* by a hash of the variable's identity */
static AGENT_THREAD_LOCAL struct xla_call *call_in_flight;
static AGENT_THREAD_LOCAL uint32_t replayed_seed = 1;

static _Atomic uint32_t *writes_to(const void *variable) {
  return &write_counts[hash_combine(0, (uintptr_t)variable) % ARRAY_LENGTH(write_counts)];
}

void history_note_write(const void *variable) {
  if (atomic_load_explicit(&histories, memory_order_relaxed))
    atomic_fetch_add_explicit(writes_to(variable), 1, memory_order_relaxed);
}

void history_replay_seed(uint32_t seed) {
  replayed_seed = seed ? seed : 1;
}

TF_INTERPOSE(uint32_t, next_seed, "_ZN10tensorflow16GetXLARandomSeedEv", (void)) {
  if (scratch_mode)
    return replayed_seed;
  uint32_t seed = real_next_seed()();
  if (call_in_flight)
    call_in_flight->seed = seed;
  call_in_flight = NULL;
  return seed;
}

/* ---- Calls ---- */

static size_t size_of_call(int count, size_t words) {
  return sizeof(struct xla_call) + count * sizeof(struct held_input) + words * sizeof(int64_t);
}

static size_t words_for(uint64_t bytes) {
  return (bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
}

/* `room` is what follows the call's inputs. With `bytes_to_copy`, the buffer is not held. */
static void hold(struct xla_call *call, struct held_input input, size_t bytes_to_copy,
                 int64_t **room) {
  struct held_tensor *tensor = &input.tensor;
  if (tensor->rank)
    tensor->shape = memcpy(*room, tensor->shape, tensor->rank * sizeof **room);
  *room += tensor->rank;
  if (bytes_to_copy) {
    tensor->copy = memcpy(*room, tensor->buffer->data, bytes_to_copy);
    tensor->buffer = NULL;
    *room += words_for(bytes_to_copy);
  } else if (tensor->buffer) {
    tf_buffer_hold(tensor->buffer);
  }
  call->inputs[call->count++] = input;
}

static void release_inputs(const struct xla_call *call) {
  for (; call; call = call->next)
    for (int i = 0; i < call->count; i++)
      if (call->inputs[i].tensor.buffer)
        tf_buffer_release(call->inputs[i].tensor.buffer);
}

static void free_constants(struct xla_call *call) {
  release_inputs(call);
  free(call);
}

static void start_again(struct xla_history *history) {
  release_inputs(history->first);
  agent_replay_release(history->reserved_bytes);
  history->first = history->last = NULL;
  history->call_count = history->run_ns = history->input_bytes = 0;
  history->reserved_bytes = history->log_used = 0;
}

/* NULL if the log is full. It grows only while it is empty. */
static struct xla_call *new_call(struct xla_history *history, size_t size) {
  if (!history->log_used && history->log_size < size) {
    free(history->log);
    history->log = agent_needs(malloc(size + LOG_BYTES));
    history->log_size = history->log ? size + LOG_BYTES : 0;
  }
  if (history->log_used + size > history->log_size)
    return NULL;
  history->log_used += size;
  return memset(history->log + history->log_used - size, 0, sizeof(struct xla_call));
}

/* The model of a kernel that no longer runs may have been deleted. */
static void drop_idle(uint64_t now_ns, uint64_t idle_ns) {
  for (struct xla_history *history = histories; history; history = history->next) {
    if (atomic_exchange(&history->is_busy, true))
      continue;
    if (history->last_ns + idle_ns < now_ns) {
      start_again(history);
      free(history->log);
      history->log = NULL;
      history->log_size = 0;
    }
    history->is_busy = false;
  }
}

/* ---- Clusters ---- */

void history_note_constants(const struct kernel *kernel, tf_context *context) {
  struct cluster *cluster = kernel->cluster;
  int count = cluster ? cluster->constant_count : 0;
  struct xla_call *call =
      count ? agent_needs(calloc(1, size_of_call(count, (size_t)count * MAX_RANK))) : NULL;
  if (!call)
    return;
  int64_t *shapes = (int64_t *)(call->inputs + count), shape[MAX_RANK];
  for (int i = 0; i < count; i++) {
    const struct tf_tensor *tensor = tf.input(context, i);
    struct agent_view view;
    tf_tensor_view(tensor, &view, shape);
    hold(call,
         (struct held_input){{tensor->buffer, tensor->dtype, (int)view.rank, shape, NULL}, i, NULL},
         0, &shapes);
  }
  free_constants(atomic_exchange(&cluster->constants, call));
}

/* ---- Runs ---- */

static struct xla_history *history_of(struct kernel *kernel, int input_count) {
  struct xla_history *history = kernel->history;
  if (history ||
      !(history = registry_allocate(sizeof *history + input_count * sizeof(struct variable))))
    return history;
  history->input_count = input_count;
  history->next = histories;
  while (!atomic_compare_exchange_weak(&histories, &history->next, history))
    continue;
  kernel->history = history;
  return history;
}

static struct held_input input_of(const struct operands *operands, int index, tf_context *context) {
  const struct operand *operand = &operands->extras[index];
  const struct agent_view *view = &operands->views[index];
  struct held_input input = {
      {operand->held, operand->dtype, (int)view->rank, view->shape, NULL}, index, NULL};
  if (operand->is_variable) {
    input.variable = operand->variable_identity;
  } else {
    input.tensor.buffer = tf.input(context, index)->buffer;
    input.tensor.dtype = tf.input(context, index)->dtype;
  }
  return input;
}

static bool has_changed(const struct variable *variable, const struct operand *operand) {
  return variable->identity != operand->variable_identity || variable->buffer != operand->held ||
         variable->writes != *writes_to(variable->identity);
}

/* Counters and seeds are copied at each call, as some ops write them that are not known to. */
static size_t bytes_to_copy(const struct agent_view *view, int dtype) {
  size_t bytes = view_is_float(view) || !view->data ? 0 : tf_eager.TF_DataTypeSize(dtype);
  for (uint32_t i = 0; i < view->rank; i++)
    bytes *= view->shape[i];
  return bytes <= MOST_BYTES_COPIED ? bytes : 0;
}

static bool must_keep(const struct xla_history *history, const struct operands *operands,
                      int index) {
  const struct operand *operand = &operands->extras[index];
  return !history->first || !operand->is_variable ||
         bytes_to_copy(&operands->views[index], operand->dtype) ||
         has_changed(&history->variables[index], operand);
}

/* A sparse update writes in place even to a buffer that is held. */
static bool may_be_spoiled(const struct xla_history *history, const struct operands *operands) {
  for (int i = 0; history->first && i < history->input_count; i++)
    if (operands->extras[i].is_variable && history->variables[i].held == operands->extras[i].held &&
        has_changed(&history->variables[i], &operands->extras[i]))
      return true;
  return false;
}

/* Returns false if there is no room. */
static bool add_call(struct xla_history *history, const struct operands *operands,
                     tf_context *context, const struct xla_call *constants) {
  int offset = constants ? constants->count : 0, count = offset;
  size_t words = (size_t)offset * MAX_RANK;
  uint64_t input_bytes = 0, state_bytes = 0;
  for (int i = 0; i < history->input_count; i++) {
    const struct agent_view *view = &operands->views[i];
    if (!(history->variables[i].is_kept = must_keep(history, operands, i)))
      continue;
    count++;
    words +=
        view->rank + words_for(bytes_to_copy(view, input_of(operands, i, context).tensor.dtype));
    if (history->first || !operands->extras[i].is_variable)
      input_bytes += view->storage.bytes;
    else if (!history->variables[i].is_only_read)
      state_bytes += view->storage.bytes;
  }
  struct xla_call *call = new_call(history, size_of_call(count, words));
  if (!call || !agent_replay_reserve(input_bytes + state_bytes))
    return false;
  history->reserved_bytes += input_bytes + state_bytes;
  int64_t *room = (int64_t *)(call->inputs + count);
  for (int i = 0; i < offset; i++)
    hold(call, constants->inputs[i], 0, &room);
  for (int i = 0; i < history->input_count; i++) {
    if (!history->variables[i].is_kept)
      continue;
    struct held_input input = input_of(operands, i, context);
    size_t copied = bytes_to_copy(&operands->views[i], input.tensor.dtype);
    input.index += offset;
    history->variables[i].held = copied ? NULL : input.tensor.buffer;
    hold(call, input, copied, &room);
  }
  *(history->last ? &history->last->next : &history->first) = call;
  history->last = call_in_flight = call;
  history->call_count++;
  history->input_bytes += input_bytes;
  return true;
}

static const char *check_inputs(const struct operands *operands, tf_context *context, int count) {
  for (int i = 0; i < count; i++) {
    if (i >= (int)operands->input_count || operands->extras[i].index != i ||
        (!operands->extras[i].is_variable &&
         !tf_eager.TF_DataTypeSize(tf.input(context, i)->dtype)))
      return "it takes something other than numbers and variables";
  }
  return NULL;
}

static const char *keep_inputs(struct xla_run *run, const struct kernel *kernel,
                               tf_context *context, const struct operands *operands) {
  struct xla_history *history = run->history;
  struct xla_call *constants =
      kernel->cluster ? atomic_exchange(&kernel->cluster->constants, NULL) : NULL;
  const char *refusal = NULL;
  if (may_be_spoiled(history, operands))
    start_again(history);
  if ((constants ? constants->count : 0) != run->constant_count) {
    refusal = "its constants were not seen";
  } else if (!add_call(history, operands, context, constants)) {
    if (!history->first)
      drop_idle(run->started_ns, 0);
    start_again(history);
    refusal = add_call(history, operands, context, constants) ? NULL : NO_ROOM;
  }
  free_constants(constants);
  run->first = history->first;
  return refusal;
}

void history_begin(struct xla_run *run, struct kernel *kernel, tf_context *context,
                   const struct operands *operands) {
  static _Atomic uint64_t swept_ns;
  const struct cluster *cluster = kernel->cluster;
  /* A cluster's last input is the key of its compiled code. */
  int count = tf.TF_NumInputs(context) - (cluster != NULL);
  *run = (struct xla_run){.function = cluster ? cluster->function : kernel->callee,
                          .constant_count = cluster ? cluster->constant_count : 0,
                          .started_ns = clock_ns(CLOCK_MONOTONIC)};
  run->argument_count = run->constant_count + count;
  if (!run->function || !scratch_is_possible())
    run->refusal = "this release of TensorFlow is not known";
  else if (!agent_replay_reserve(0))
    run->refusal = NO_ROOM;
  if (run->refusal || (run->refusal = check_inputs(operands, context, count)))
    return;
  if (run->started_ns - swept_ns > IDLE_NS) {
    swept_ns = run->started_ns;
    drop_idle(run->started_ns, IDLE_NS);
  }
  struct xla_history *history = history_of(kernel, count);
  if (!history || history->input_count != count || atomic_exchange(&history->is_busy, true)) {
    run->refusal = "another thread was running it too";
    return;
  }
  run->history = history;
  if ((run->refusal = keep_inputs(run, kernel, context, operands))) {
    start_again(history);
    history->is_busy = false;
    run->history = NULL;
  }
}

void history_started(void) {
  call_in_flight = NULL;
}

/* A variable whose buffer was held has moved if it was written. */
static void note_variable(struct xla_history *history, const struct operand *operand,
                          const struct agent_view *view) {
  struct variable *variable = &history->variables[operand->index];
  if (history->call_count == 1) {
    variable->is_only_read = variable->held == operand->held;
    history->written_bytes += variable->is_only_read ? 0 : view->storage.bytes;
  }
  if (!variable->is_only_read)
    history_note_write(operand->variable_identity);
  variable->identity = operand->variable_identity;
  variable->buffer = operand->held;
}

static bool is_snapshot_due(const struct xla_history *history) {
  uint64_t bytes = history->written_bytes;
  return bytes <= BYTES_FREE_TO_HOLD || history->run_ns >= NS_OF_WORK_PER_BYTE * bytes ||
         history->input_bytes >= 16 * bytes || history->call_count == MOST_CALLS;
}

void history_end(struct xla_run *run, const struct operands *operands, bool starts_again) {
  struct xla_history *history = run->history;
  call_in_flight = NULL;
  if (history && history->call_count == 1)
    history->written_bytes = 0;
  for (uint32_t i = operands->input_count; i < operands->count; i++) {
    if (operands->extras[i].is_variable && history)
      note_variable(history, &operands->extras[i], &operands->views[i]);
    else if (operands->extras[i].is_variable)
      history_note_write(operands->extras[i].variable_identity);
  }
  if (!history)
    return;
  for (struct variable *variable = history->variables;
       variable < history->variables + history->input_count; variable++)
    variable->writes = *writes_to(variable->identity);
  history->last_ns = clock_ns(CLOCK_MONOTONIC);
  /* The first call also compiles. */
  history->run_ns += history->has_run ? history->last_ns - run->started_ns : 0;
  history->has_run = true;
  if (starts_again || is_snapshot_due(history))
    start_again(history);
  history->is_busy = false;
}
