/* Hosts that work out of sight: input pipelines, assignments to new storage, and fused ops. */
#include "tests/agent/host.h"

static void train_through_pipeline(struct tensor *element) {
  struct tensor *pipeline = tensor(V(0));
  pipeline->view.dtype = DTYPE_CONTAINER;
  OP(V(0), "yield", 8, {element}, .out = pipeline, .flags = AGENT_VIEW_PIPELINE);
  take_loss(OP(V(1, NAN), "next", 9, {pipeline}, .flags = AGENT_VIEW_ENTERED));
}

SCENARIO(a_pipeline_passes_births_on) {
  train_through_pipeline(OP(V(NAN), "log", 7, {load(1, V(-1))}, FAMILY(LOG)));
}
EXPECT(a_pipeline_passes_births_on) {
  only_finding(run, "log", 7);
}

SCENARIO(data_enters_where_it_leaves_a_pipeline) {
  train_through_pipeline(load(1, V(NAN)));
}
EXPECT(data_enters_where_it_leaves_a_pipeline) {
  assert_int_equal(only_finding(run, "next", 9)->origin, ORIGIN_ENTERED);
}

static void assign(struct tensor *old, struct values values) {
  struct agent_view before = old->view, after = tensor(values)->view;
  before.flags = AGENT_VIEW_MUTABLE;
  after.flags = AGENT_VIEW_UPDATED;
  after.role = AGENT_ROLE_BUFFER;
  after.handle = before.handle = old;
  struct agent_op op = op_at("assign", 5);
  op.inputs = &before;
  op.input_count = 1;
  agent_op_begin(&op);
  op.outputs = &after;
  op.output_count = 1;
  agent_op_end(&op);
}

SCENARIO(replaced_state_may_keep_its_bad_elements) {
  assign(load(1, V(INF, 3)), V(INF, 2));
}
EXPECT(replaced_state_may_keep_its_bad_elements) {
  assert_int_equal(run->findings.count, 0);
}

SCENARIO(replaced_state_may_not_gain_any) {
  assign(load(1, V(INF, 3)), V(INF, INF));
}
EXPECT(replaced_state_may_not_gain_any) {
  assert_int_equal(run->findings.count, 1);
}

static void blame_inner_op(const struct agent_op *op, struct agent_details *details) {
  (void)op;
  details->type = (struct agent_op_type){agent_name_of("log"), AGENT_FAMILY_LOG, 0};
}

SCENARIO(a_hook_may_name_the_op_at_fault_in_a_fused_one) {
  static const struct agent_host host = {.name = "fusing", .describe = blame_inner_op};
  struct tensor *result = tensor(V(-INF));
  struct agent_op op = op_at("chain", 5);
  op.host = &host;
  agent_op_begin(&op);
  op.outputs = &result->view;
  op.output_count = 1;
  agent_op_end(&op);
  take_loss(result);
}
EXPECT(a_hook_may_name_the_op_at_fault_in_a_fused_one) {
  assert_string_equal(only_finding(run, "log", 5)->fault, "log-zero");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_pipeline_passes_births_on),
      cmocka_unit_test(data_enters_where_it_leaves_a_pipeline),
      cmocka_unit_test(replaced_state_may_keep_its_bad_elements),
      cmocka_unit_test(replaced_state_may_not_gain_any),
      cmocka_unit_test(a_hook_may_name_the_op_at_fault_in_a_fused_one),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
