/* Memory that something other than the op has written: a collective, a copy from a device, or
 * nobody. Each scenario must come out the same on every back end. */
#include "tests/agent/host.h"

#include <string.h>

static struct tensor *nan_gradient(void) {
  return OP(V(NAN, 1), "sqrt_backward", 7, {load(1, V(0, 1))}, BACKWARD("sqrt"));
}

SCENARIO(weights_sliced_from_one_buffer_are_a_sink) {
  struct tensor *buffer = OP(V(0, 0, 0, 0), "empty", 2, .flags = AGENT_VIEW_UNWRITTEN);
  struct tensor *weight = slice(buffer, 0, 2);
  OP(V(1, 2), "fill_", 3, .out = weight);
  update(weight, nan_gradient());
}
EXPECT(weights_sliced_from_one_buffer_are_a_sink) {
  assert_int_equal(only_finding(run, "sqrt_backward", 7)->reached, SINK_STATE);
}

SCENARIO(weights_that_a_collective_wrote_are_a_sink) {
  struct tensor *weight = load(2, V(1, 2));
  OP(V(1, 2), "broadcast_", 3, {weight}, .out = weight, .flags = AGENT_VIEW_RECEIVED,
     .collective = COLLECTIVE_BROADCAST);
  update(weight, nan_gradient());
}
EXPECT(weights_that_a_collective_wrote_are_a_sink) {
  assert_int_equal(only_finding(run, "sqrt_backward", 7)->reached, SINK_STATE);
}

SCENARIO(a_slice_of_state_may_keep_its_bad_elements) {
  struct tensor *part = slice(load(1, V(INF, 3, INF, 4)), 0, 2);
  OP(V(INF, 2), "minimum_", 5, {part}, EACH, .out = part, .updates = AGENT_ROLE_WEIGHT);
}
EXPECT(a_slice_of_state_may_keep_its_bad_elements) {
  assert_int_equal(run->findings.count, 0);
}

SCENARIO(an_op_in_place_after_a_collective_answers_for_itself) {
  struct tensor *x = load(2, V(1, -1));
  OP(V(2, -2), "all_reduce_", 3, {x}, .out = x, .flags = AGENT_VIEW_RECEIVED,
     .collective = COLLECTIVE_REDUCE);
  take_loss(OP(V(0.7, NAN), "log_", 4, {x}, FAMILY(LOG), EACH, .out = x));
}
EXPECT(an_op_in_place_after_a_collective_answers_for_itself) {
  assert_int_equal(only_finding(run, "log_", 4)->origin, ORIGIN_BIRTH);
}

/* The copy back is queued before the copy out has arrived, and the buffer is freed at once. */
SCENARIO(a_round_trip_through_pinned_memory_keeps_the_origin) {
  struct tensor *x = OP(V(1, NAN), "log", 7, {load(1, V(3, -1))}, FAMILY(LOG), EACH);
  struct tensor *pinned = tensor(V(0, 0));
  bool is_on_gpu = x->view.device == DEVICE_CUDA;
  struct agent_view out = pinned->view;
  out.device = DEVICE_CPU;
  out.data = is_on_gpu ? (float[]){0, 0} : x->held;
  struct agent_op copy = op_at("to", 8);
  copy.type.traits = AGENT_OP_ELEMENTWISE | AGENT_OP_SELECTS;
  copy.inputs = &x->view;
  copy.input_count = 1;
  agent_op_begin(&copy);
  copy.outputs = &out;
  copy.output_count = 1;
  agent_op_end(&copy);
  pinned->view = out;
  struct tensor *back = OP(V(1, NAN), "to", 9, {pinned}, .traits = copy.type.traits);
  agent_forget(&out.storage);
  take_loss(back);
}
EXPECT(a_round_trip_through_pinned_memory_keeps_the_origin) {
  only_finding(run, "log", 7);
}

static struct tensor *read_a_nan_from(uint32_t line) {
  struct tensor *number = OP(V(NAN), "div", line, {load(1, V(0))}, FAMILY(DIV), EACH);
  sink(AGENT_SINK_OUTPUT, number);
  return number;
}

/* Line 6 is a metric that is 0/0 in every step, and is read after the norm of line 5. */
SCENARIO(a_routine_metric_does_not_hide_the_number_that_came_back) {
  read_a_nan_from(6);
  end_step();
  read_a_nan_from(5);
  read_a_nan_from(6);
  take_loss(OP(V(NAN), "mul", 8, {load(2, V(1))}, .scalar = NAN, FAMILY(MUL), EACH));
}
EXPECT(a_routine_metric_does_not_hide_the_number_that_came_back) {
  assert_non_null(strstr(only_finding(run, "div", 5)->hint, "is inferred"));
}

SCENARIO(a_low_loss_scale_does_not_blame_an_old_overflow) {
  nan_gradient();
  for (int step = 0; step < 5; step++)
    end_step();
  set_loss_scale(0.5F);
}
EXPECT(a_low_loss_scale_does_not_blame_an_old_overflow) {
  assert_int_equal(run->findings.count, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(weights_sliced_from_one_buffer_are_a_sink),
      cmocka_unit_test(weights_that_a_collective_wrote_are_a_sink),
      cmocka_unit_test(a_slice_of_state_may_keep_its_bad_elements),
      cmocka_unit_test(an_op_in_place_after_a_collective_answers_for_itself),
      cmocka_unit_test(a_round_trip_through_pinned_memory_keeps_the_origin),
      cmocka_unit_test(a_routine_metric_does_not_hide_the_number_that_came_back),
      cmocka_unit_test(a_low_loss_scale_does_not_blame_an_old_overflow),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
