#include "tests/agent/host.h"

#include "report/base/remove_tree.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char run_folder[PATH_MAX];

/* Before the agent's constructor, which reads the options. */
__attribute__((constructor(101))) static void choose_run_folder(void) {
  snprintf(run_folder, sizeof run_folder, "/tmp/tfc-agent-test-%d", (int)getpid());
  setenv("TFC_DIR", run_folder, 1);
  setenv("TFC_MIN_LOG_LEVEL", "3", 1);
}

static agent_name name_tensor(const struct agent_op *op, const struct agent_view *view) {
  (void)op;
  return view->handle ? agent_name_of(((const struct tensor *)view->handle)->name) : 0;
}

static const struct agent_host host = {"test", .ends_steps = true, .name_tensor = name_tensor};

__attribute__((weak)) void place_tensor(struct tensor *x) {
  x->view.data = x->held;
}

__attribute__((weak)) void write_tensor(struct tensor *x, struct values values) {
  memcpy(x->held, values.at, values.count * sizeof(float));
}

/* Addresses come round again, as they do in a real host. */
struct tensor *tensor(struct values values) {
  static _Thread_local struct tensor tensors[256];
  static _Thread_local size_t made;
  static _Atomic uint64_t generation;
  struct tensor *x = &tensors[made++ % ARRAY_LENGTH(tensors)];
  *x = (struct tensor){.values = values, .held = x->values.at};
  x->view =
      (struct agent_view){.shape = &x->values.count,
                          .storage = {(uintptr_t)x, ++generation, values.count * sizeof(float)},
                          .handle = x,
                          .rank = 1,
                          .dtype = DTYPE_F32};
  place_tensor(x);
  return x;
}

struct tensor *slice(struct tensor *whole, int64_t first, int64_t count) {
  struct tensor *part = tensor((struct values){.count = count});
  part->held = whole->held + first;
  part->view.data = (const float *)whole->view.data + first;
  part->view.storage = whole->view.storage;
  part->view.offset = first * sizeof(float);
  return part;
}

struct agent_op op_at(const char *name, uint32_t line) {
  struct agent_frame frame = {.file = "job.py", .function = "main", .line = line};
  agent_site site = agent_site_find(line);
  return (struct agent_op){.host = &host,
                           .type.name = agent_name_of(name),
                           .phase = PHASE_FORWARD,
                           .site = site ? site : agent_site_add(line, &frame, 1)};
}

struct tensor *run_call(struct call call, struct values result) {
  struct agent_view inputs[ARRAY_LENGTH(call.in)];
  struct agent_op op = op_at(call.name, call.line);
  op.type.family = call.family;
  op.type.traits = call.traits;
  op.forward = (struct agent_op_type){agent_name_of(call.forward), call.forward_family, 0};
  op.phase = call.phase ? call.phase : PHASE_FORWARD;
  op.scalars = &call.scalar;
  op.scalar_count = call.scalar != 0;
  op.collective =
      (struct collective){call.collective, call.collective ? agent_name_of("all") : 0, 0};
  op.inputs = inputs;
  for (; op.input_count < ARRAY_LENGTH(inputs) && call.in[op.input_count]; op.input_count++) {
    inputs[op.input_count] = call.in[op.input_count]->view;
    inputs[op.input_count].flags |= call.in[op.input_count] == call.out ? AGENT_VIEW_MUTABLE : 0;
  }
  agent_op_begin(&op);
  struct tensor *out = call.out ? call.out : tensor(result);
  write_tensor(out, result);
  struct agent_view output = out->view;
  output.flags = call.flags | (call.updates ? AGENT_VIEW_UPDATED : 0);
  output.role = call.updates;
  op.outputs = &output;
  op.output_count = 1;
  agent_op_end(&op);
  return out;
}

struct tensor *load(uint32_t line, struct values values) {
  return OP(values, "load", line, .flags = AGENT_VIEW_ENTERED);
}

void sink(enum agent_sink_kind kind, struct tensor *x) {
  struct agent_op reader = op_at("reader", 91);
  reader.inputs = &x->view;
  reader.input_count = 1;
  agent_sink(kind, &reader);
}

void take_loss(struct tensor *x) {
  float total = 0;
  for (int64_t i = 0; i < x->values.count; i++)
    total += x->held[i];
  sink(AGENT_SINK_LOSS, OP(V(total), "sum", 90, {x}, FAMILY(SUM)));
}

void end_step(void) {
  agent_progress(AGENT_STEP_ENDS, NULL);
}

void set_loss_scale(float value) {
  OP(V(value), "update_scale", 98, .phase = PHASE_OPTIMIZER, .updates = AGENT_ROLE_LOSS_SCALE);
}

void update(struct tensor *weight, struct tensor *gradient) {
  struct values updated = weight->values;
  for (int64_t i = 0; i < updated.count; i++)
    updated.at[i] += gradient->values.at[i];
  OP(updated, "add_", 99, {weight, gradient}, FAMILY(UPDATE), EACH, .phase = PHASE_OPTIMIZER,
     .out = weight, .updates = AGENT_ROLE_WEIGHT);
}

static struct run run;
static struct summary summary;

/* The folder lasts as long as the summary, since ops are read from it on demand. */
__attribute__((destructor)) static void remove_run_folder(void) {
  remove_tree(run_folder);
}

const struct summary *watch(void (*scenario)(void)) {
  summary_free(&summary);
  run_free(&run);
  summary = (struct summary){0};
  remove_tree(run_folder);
  fflush(NULL);
  pid_t child = fork();
  if (!child) {
    scenario();
    _exit(0);
  }
  int status;
  char message[PATH_MAX];
  struct text error = TEXT_OVER(message);
  waitpid(child, &status, 0);
  bool readable = run_find(&run, run_folder, NULL, &error) &&
                  run_read(&run, (struct process_reading){true, 100}, &error);
  summary_make(&summary, &run);
  assert_int_equal(status, 0);
  assert_string_equal(message, "");
  assert_true(readable && summary.complete);
  return &summary;
}

const struct finding *only_finding(const struct summary *seen, const char *op, uint32_t line) {
  assert_int_equal(seen->findings.count, 1);
  const struct finding *finding = &seen->findings.items[0]->finding;
  assert_string_equal(finding->op, op);
  assert_int_equal(stack_source(&finding->stack)->line, line);
  return finding;
}
