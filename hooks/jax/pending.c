#include "hooks/jax/pending.h"

#include "agent/api/process.h"
#include "common/base/system.h"
#include "common/settings/options.h"
#include "hooks/jax/replay.h"
#include "hooks/jax/summaries.h"

#include <stdlib.h>
#include <unistd.h>

/* JAX itself lets a program run 32 calls ahead of its device. */
#define MAX_PENDING 64
#define MOST_MS_TO_WAIT 2000

static struct {
  struct call *first, *last;
  size_t count;
  pid_t owner;
  bool is_checking;
  uint64_t last_checked, last_ended_ns;
} pending;

uint64_t pending_last_checked(void) {
  return pending.last_checked;
}

static void add_inputs(const struct call *call, struct views *views) {
  const struct program *program = call->program;
  for (uint32_t i = 0; i < program->input_count; i++) {
    py_object *input = py_at(call->inputs, i);
    bool is_new = !array_notes(input)->shard_count && dtype_info(program->inputs[i].dtype)->parts;
    bool is_read = program->is_one_primitive || (is_new && !call->summaries);
    if (is_read && !(jax_is_array(input) && py_is_true(py_call(input, "is_deleted", "()"))))
      views_add(views, input, &program->inputs[i], 0);
    else if (program->inputs[i].dtype)
      views_add_unread(views, input, &program->inputs[i]);
  }
}

/* Returns false if an exception is set. */
static bool add_outputs(struct call *call, struct views *views) {
  const struct program *program = call->program;
  py_object *cursors = call->summaries ? py_list() : NULL;
  for (uint32_t i = 0; i < program->output_count; i++) {
    py_object *output = py_at(call->outputs, i);
    uint32_t first = views->count;
    if (call->summaries)
      summaries_add_views(call, i, cursors, views);
    else if (jax_is_array(output) && !py_is_true(py_call(output, "is_deleted", "()")))
      views_add(views, output, &program->outputs[i], AGENT_VIEW_FRESH);
    for (struct agent_view *view = views->items + first; view < views->items + views->count;
         view++) {
      view->role = call->roles[i];
      /* What the replay on this process's data cannot explain has come from another. */
      view->flags |= (view->role ? AGENT_VIEW_UPDATED : 0) |
                     (program->spans_processes ? AGENT_VIEW_ENTERED : 0);
    }
  }
  return !py.PyErr_Occurred();
}

static struct agent_op op_of(const struct call *call) {
  const struct program *program = call->program;
  struct agent_op op = op_at(call->place, program->type);
  op.context = call;
  if (program->is_one_primitive)
    return op;
  op.graph = (uint32_t)program->id;
  op.replay = jax_replay;
  if (program->spans_processes)
    op.collective = (struct collective){COLLECTIVE_REDUCE, agent_name_of("jax.distributed"), 0};
  return op;
}

/* A function with a product in it is taken for a model. */
static bool is_prediction(const struct program *program) {
  for (uint32_t i = 0; i < program->output_count && program->equation_count > 2; i++)
    if (program->outputs[i].sources & FROM_PRODUCT)
      return true;
  return false;
}

static void note_progress(const struct call *call) {
  const struct program *program = call->program;
  if (program->takes_gradients)
    agent_progress(call->updates_weights ? AGENT_STEP_ENDS : AGENT_BACKWARD_BEGINS, NULL);
  else if (call->updates_weights && program->output_count > 1)
    agent_progress(AGENT_SIDE_CALL_ENDS, NULL);
  else if (!call->updates_weights && !call->place.is_backward && is_prediction(program))
    agent_progress(AGENT_CALL_ENDS, NULL);
}

static void report(struct call *call, struct views *inputs, struct views *outputs) {
  const struct program *program = call->program;
  struct agent_op op = op_of(call), reader = op;
  op.inputs = views_finish(inputs);
  op.input_count = inputs->count;
  op.outputs = views_finish(outputs);
  for (uint32_t i = 0; i < outputs->count && program->loss >= 0; i++) {
    if (op.outputs[i].handle != &program->outputs[program->loss])
      continue;
    reader.inputs = reader.input_count++ ? reader.inputs : &op.outputs[i];
    call->may_have_bad_loss |= !agent_is_finite(&op.outputs[i]);
  }
  call->may_have_bad_loss |= !reader.input_count;
  if (program->takes_gradients)
    agent_progress(AGENT_CALL_BEGINS, program);
  if (call->has_new_weights)
    agent_progress(AGENT_MODEL_BEGINS, NULL);
  uint64_t now = clock_ns(CLOCK_MONOTONIC);
  op.elapsed_ns =
      now - (call->launched_ns > pending.last_ended_ns ? call->launched_ns : pending.last_ended_ns);
  agent_op_begin(&op);
  op.output_count = outputs->count;
  /* A replay runs on another thread. */
  void *thread = op.replay ? py.PyEval_SaveThread() : NULL;
  jax_obey(agent_op_end(&op));
  if (thread)
    py.PyEval_RestoreThread(thread);
  reader.replay = NULL;
  if (reader.input_count)
    jax_obey(agent_sink(AGENT_SINK_LOSS, &reader));
  note_progress(call);
}

static void check(struct call *call) {
  size_t mark = py_mark();
  struct views inputs = {0}, outputs = {0};
  add_inputs(call, &inputs);
  if (add_outputs(call, &outputs))
    report(call, &inputs, &outputs);
  else if (py.PyErr_ExceptionMatches(py_global("jax.errors", "JaxRuntimeError")))
    py.PyErr_Clear(); /* the call has failed, and the program will be told when it looks */
  views_free(&inputs);
  views_free(&outputs);
  py_unwind(mark);
  py_object *lists[] = {call->inputs, call->outputs};
  call->inputs = call->outputs = NULL;
  py.Py_DecRef(lists[0]);
  py.Py_DecRef(lists[1]);
  pending.last_ended_ns = clock_ns(CLOCK_MONOTONIC);
}

static bool is_ready(const struct call *call) {
  if (call->summaries)
    return summaries_are_ready(call);
  py_object *last = py_at(call->outputs, py_length(call->outputs) - 1);
  return !last || py_is_true(py_call(last, "is_deleted", "()")) ||
         py_is_true(py_call(last, "is_ready", "()"));
}

/* The wait has a limit, since the other thread may need a lock that this one holds. */
static bool take_turn(uint64_t serial) {
  for (int waited = 0;
       pending.is_checking && pending.last_checked < serial && waited < MOST_MS_TO_WAIT; waited++) {
    void *thread = py.PyEval_SaveThread();
    usleep(1000);
    py.PyEval_RestoreThread(thread);
  }
  return !pending.is_checking;
}

void pending_check(uint64_t serial) {
  /* A forked child has none of the threads that would finish them. */
  if (!pending.first || (serial && pending.owner != getpid()) || !take_turn(serial))
    return;
  pending.is_checking = true;
  for (struct call *call;
       (call = pending.first) && !py.PyErr_Occurred() &&
       (call->serial <= serial || pending.count > MAX_PENDING || is_ready(call));) {
    pending.first = call->next;
    pending.count--;
    check(call);
    pending.last_checked = call->serial;
    call_release(call);
  }
  pending.is_checking = false;
}

static py_object *check_at_exit(py_object *unused, py_object *arguments) {
  size_t mark = jax_enter();
  (void)unused, (void)arguments;
  pending_check(UINT64_MAX);
  jax_leave(mark);
  py.PyErr_Clear();
  return py_keep(py.none);
}

static void note_unchecked(void) {
  if (pending.first)
    agent_blind("the last calls of JAX, as the process ended abruptly",
                "read their results before os._exit(), or let the program return");
}

/* This is after JAX has registered its own clean-up, so it runs before that. */
static void start(void) {
  static struct py_method method = {"tfc_check", check_at_exit, PY_METHOD_VARARGS, NULL};
  static struct agent_callback on_end = {.run = note_unchecked};
  pending.owner = getpid();
  agent_on_end(&on_end);
  py_call(py_import("atexit"), "register", "(O)", py_closure(&method, &method));
}

/* A stop must come from the guilty call, and a debugger must see each as it runs. */
static bool must_wait(void) {
  const struct options *options = options_get();
  return options->check_numerics == CHECK_STOP || options->check_numerics == CHECK_STRICT ||
         *options->debug_socket;
}

void pending_add(struct call *call) {
  if (!pending.owner)
    start();
  if (summaries_are_used(call->program))
    summaries_queue(call);
  if (py.PyErr_Occurred()) {
    call_release(call);
    return;
  }
  *(pending.first ? &pending.last->next : &pending.first) = call;
  pending.last = call;
  pending.count++;
  pending_check(must_wait() ? call->serial : 0);
}

void pending_note_compilation(const struct call *call, uint64_t started_ns) {
  struct agent_op op = {.host = &jax_host,
                        .type.name = agent_name_of("jax.compile"),
                        .phase = PHASE_FORWARD,
                        .site = call->place.site,
                        .scope = call->program->type.name,
                        .elapsed_ns = clock_ns(CLOCK_MONOTONIC) - started_ns};
  agent_op_begin(&op);
  agent_op_end(&op);
}
