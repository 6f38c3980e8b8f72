/* What the trace holds, and that the agent is a good guest on many threads. */
#include "agent/api/device.h"
#include "agent/base/recording.h"
#include "agent/trace/trace.h"
#include "tests/agent/host.h"

#include <errno.h>
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

SCENARIO(each_op_has_its_shape_producers_and_maximum) {
  struct tensor *x = load(1, V(1, -3, 2));
  agent_scope_begin(agent_name_of("forward"));
  agent_allocate(&x->view.storage, DEVICE_CPU, 0);
  struct tensor *y = OP(V(1, 0, 2), "relu", 2, {x}, .traits = AGENT_OP_SELECTS);
  const struct agent_host *host = op_at("", 1).host;
  agent_device_call(host,
                    &(struct agent_device_call){DEVICE_KERNEL, .stream = 7, .grid = {1, 2, 3}});
  agent_device_call(host, &(struct agent_device_call){DEVICE_COPY, .bytes = 9});
  agent_device_time(&(struct agent_device_time){DEVICE_COPY, .duration_ns = 5});
  end_step();
  OP(V(5, NAN), "mix", 3, {y, x}, .phase = PHASE_OPTIMIZER);
  agent_free(&y->view.storage, DEVICE_CPU, 0);
  agent_scope_end();
  OP(V(1), "after_free", 4, {y});
}
EXPECT(each_op_has_its_shape_producers_and_maximum) {
  const struct process *process = run->run->processes.items;
  const struct traced_op *ops = process->last_ops.items;
  assert_int_equal(process->last_ops.count, 4);
  assert_int_equal(ops[0].tensors[0].knowledge, KNOWN_MEASURED);
  assert_true(ops[0].tensors[0].absmax == 3);
  assert_int_equal(ops[1].tensors[1].knowledge, KNOWN_BOUND);
  assert_true(ops[1].tensors[1].absmax == 3);
  assert_string_equal(process_name(process, ops[2].name), "mix");
  assert_int_equal(ops[2].phase, PHASE_OPTIMIZER);
  assert_int_equal(ops[2].step, 1);
  assert_int_equal(ops[2].tensors[0].producer, ops[1].id);
  assert_int_equal(ops[2].tensors[1].producer, ops[0].id);
  assert_int_equal(ops[2].tensors[1].shape[0], 3);
  assert_int_equal(ops[2].tensors[2].classes, VALUE_NAN);
  assert_true(ops[2].tensors[2].absmax == 5);
  assert_true(ops[2].start_ns > ops[0].start_ns + ops[0].duration_ns);
  assert_int_equal(ops[3].tensors[0].producer, 0);
}

SCENARIO(an_op_too_large_for_a_record_says_what_it_omits) {
  static struct agent_view views[5000];
  for (size_t i = 0; i < ARRAY_LENGTH(views); i++)
    views[i] = tensor(V(1))->view;
  struct agent_op op = op_at("foreach", 1);
  op.inputs = views;
  op.input_count = ARRAY_LENGTH(views);
  agent_op_begin(&op);
  agent_op_end(&op);
}
EXPECT(an_op_too_large_for_a_record_says_what_it_omits) {
  const struct traced_op *op = run->run->processes.items[0].last_ops.items;
  assert_true(op->input_count > 1000);
  assert_int_equal(op->input_count + op->omitted, 5000);
}

SCENARIO(a_scope_can_be_named_after_its_op) {
  struct tensor *result = tensor(V(NAN));
  struct agent_op op = op_at("late", 1);
  op.scope = agent_name_reserve();
  op.outputs = &result->view;
  op.output_count = 1;
  agent_op_begin(&op);
  agent_op_end(&op);
  agent_name_resolve(op.scope, "encoder.attn");
}
EXPECT(a_scope_can_be_named_after_its_op) {
  assert_string_equal(run->origins.items[0]->finding.scope, "encoder.attn");
}

SCENARIO(errno_and_the_floating_point_state_are_the_hosts) {
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
  errno = EILSEQ;
  struct tensor *x = OP(V(NAN, INF), "odd", 7, {load(1, V(3e38F, 0.1F))}, EACH);
  sink(AGENT_SINK_LOSS, x);
  agent_unwatched("something", "nothing");
  end_step();
  if (errno != EILSEQ || fetestexcept(FE_ALL_EXCEPT))
    abort();
  fedisableexcept(FE_ALL_EXCEPT);
}
EXPECT(errno_and_the_floating_point_state_are_the_hosts) {
  only_finding(run, "odd", 7);
}

SCENARIO(the_programs_profiler_does_not_end_a_recording) {
  load(1, V(1));
  settings.steps.first = UINT64_MAX;
  trace_live_header()->steps_wanted = 1;
  end_step();
  agent_trace_all(true);
  agent_trace_all(false);
  load(2, V(1));
  end_step();
  load(3, V(1));
}
EXPECT(the_programs_profiler_does_not_end_a_recording) {
  assert_int_equal(run->ops_seen, 3);
  assert_int_equal(run->ops, 2);
}

SCENARIO(a_child_has_its_own_room_for_failed_checks) {
  for (uint32_t line = 1; line <= 130; line++)
    agent_failed_check(op_at("check", line).site, "in the parent");
  if (fork())
    wait(NULL);
  else
    agent_failed_check(op_at("check", 1).site, "in the child");
}
EXPECT(a_child_has_its_own_room_for_failed_checks) {
  assert_int_equal(run->failed_checks, 128 + 1);
}

SCENARIO(the_last_notice_says_that_there_were_more) {
  char what[32];
  for (int i = 0; i < 300; i++) {
    snprintf(what, sizeof what, "thing %d", i);
    agent_unwatched(what, "");
  }
}
EXPECT(the_last_notice_says_that_there_were_more) {
  const struct process *process = run->run->processes.items;
  assert_int_equal(process->unwatched.count, 257);
  assert_true(starts_with(process->unwatched.items[256].what, "more than the 256"));
}

SCENARIO(scalars_collectives_and_regions_go_with_their_ops) {
  struct tensor *x = OP(V(1), "scale", 1, .scalar = 0.25);
  OP(V(1), "all_reduce", 2, {x}, .collective = COLLECTIVE_REDUCE);
  OP(V(1), "barrier", 3, .collective = COLLECTIVE_BARRIER);
  OP(V(1), "graph", 4, .traits = AGENT_OP_REGION);
  OP(V(1), "plain", 5);
}
EXPECT(scalars_collectives_and_regions_go_with_their_ops) {
  const struct process *process = run->run->processes.items;
  const struct traced_op *ops = process->last_ops.items;
  assert_true(ops[0].scalar_count == 1 && ops[0].scalars[0] == 0.25);
  assert_int_equal(ops[1].collective.kind, COLLECTIVE_REDUCE);
  assert_string_equal(process_name(process, ops[2].collective.group), "all");
  assert_int_equal(ops[2].collective.sequence, 2);
  assert_int_equal(ops[3].region, REGION_UNSEEN);
  assert_false(ops[4].scalar_count || ops[4].collective.kind || ops[4].region);
}

enum { BATCH = 25 };

static void take_samples(const struct traced_samples *samples, void *batch) {
  for (uint32_t i = 0; i < samples->count && samples->step == 1; i++)
    ((int64_t *)batch)[samples->first + i] = samples->indices[i];
}

SCENARIO(a_batch_has_its_sample_indices) {
  int64_t indices[BATCH];
  for (int64_t i = 0; i < BATCH; i++)
    indices[i] = INT64_MAX - i * i;
  load(1, V(1));
  end_step();
  agent_batch(NULL, 0, BATCH, indices);
}
EXPECT(a_batch_has_its_sample_indices) {
  int64_t batch[BATCH] = {0};
  process_visit_events(run->run->processes.items,
                       (struct event_visitor){.samples = take_samples, .context = batch});
  for (int64_t i = 0; i < BATCH; i++)
    assert_int_equal(batch[i], INT64_MAX - i * i);
}

/* As when a framework's op calls back into a program that uses another framework. */
SCENARIO(one_hosts_op_may_run_inside_anothers) {
  static const struct agent_host other = {.name = "other"};
  struct agent_op outer = op_at("call_back", 3);
  outer.host = &other;
  agent_op_begin(&outer);
  struct tensor *x = OP(V(-INF), "log", 7, {load(1, V(0))}, FAMILY(LOG), EACH);
  if (agent_op_in_flight()->host != &other)
    abort();
  struct agent_view same_memory = x->view;
  same_memory.flags = AGENT_VIEW_ALIAS;
  outer.outputs = &same_memory;
  outer.output_count = 1;
  agent_op_end(&outer);
  outer.inputs = &same_memory;
  outer.input_count = 1;
  agent_sink(AGENT_SINK_LOSS, &outer);
}
EXPECT(one_hosts_op_may_run_inside_anothers) {
  only_finding(run, "log", 7);
  assert_int_equal(run->run->processes.items[0].hooks.count, 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_last_notice_says_that_there_were_more),
      cmocka_unit_test(scalars_collectives_and_regions_go_with_their_ops),
      cmocka_unit_test(a_batch_has_its_sample_indices),
      cmocka_unit_test(one_hosts_op_may_run_inside_anothers),
      cmocka_unit_test(each_op_has_its_shape_producers_and_maximum),
      cmocka_unit_test(an_op_too_large_for_a_record_says_what_it_omits),
      cmocka_unit_test(the_programs_profiler_does_not_end_a_recording),
      cmocka_unit_test(a_child_has_its_own_room_for_failed_checks),
      cmocka_unit_test(a_scope_can_be_named_after_its_op),
      cmocka_unit_test(errno_and_the_floating_point_state_are_the_hosts),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
