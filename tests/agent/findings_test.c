/* What is a sink, and how many findings a fault makes. */
#include "tests/agent/host.h"

static struct tensor *zero_over_zero(uint32_t line) {
  return OP(V(NAN), "div", line, {load(1, V(0)), load(1, V(0))}, FAMILY(DIV), EACH);
}

static struct tensor *overflow(const char *name, uint32_t line) {
  return OP(V(INF), name, line, {load(1, V(1e30F))}, FAMILY(MATMUL));
}

SCENARIO(a_fault_that_repeats_is_one_finding) {
  for (int step = 0; step < 30; step++) {
    take_loss(step % 10 == 3 ? zero_over_zero(7) : load(1, V(1)));
    end_step();
  }
}
EXPECT(a_fault_that_repeats_is_one_finding) {
  assert_int_equal(only_finding(run, "div", 7)->step, 3);
  assert_int_equal(run->findings.items[0]->count, 3);
  assert_int_equal(run->harmless_count, 0);
}

SCENARIO(two_faults_are_two_findings) {
  take_loss(zero_over_zero(7));
  end_step();
  take_loss(zero_over_zero(8));
}
EXPECT(two_faults_are_two_findings) {
  assert_int_equal(run->findings.count, 2);
  assert_int_equal(run->findings.items[0]->finding.stack.frames[0].line, 7);
}

SCENARIO(a_second_birth_that_reached_the_loss_is_not_called_harmless) {
  struct tensor *first = zero_over_zero(7);
  take_loss(OP(V(NAN), "add", 9, {zero_over_zero(8), first}, EACH));
}
EXPECT(a_second_birth_that_reached_the_loss_is_not_called_harmless) {
  only_finding(run, "div", 7);
  assert_int_equal(run->origins.count, 1);
  assert_int_equal(run->harmless_count, 0);
  assert_string_equal(run->origins.items[0]->tally.rule, "oldest-first");
}

SCENARIO(a_backward_birth_names_the_weight_and_the_forward_line) {
  struct tensor *weight = load(1, V(1));
  weight->name = "dense.weight";
  update(weight, OP(V(INF), "div", 7, {load(2, V(1)), load(2, V(0))}, FAMILY(DIV), EACH,
                    BACKWARD("sqrt"), .forward_family = AGENT_FAMILY_SQRT));
}
EXPECT(a_backward_birth_names_the_weight_and_the_forward_line) {
  const struct finding *finding = only_finding(run, "div", 7);
  assert_string_equal(finding->fault, "sqrt-gradient");
  assert_string_equal(finding->forward_op, "sqrt");
  assert_int_equal(finding->reached, SINK_STATE);
  assert_string_equal(finding->sink_name, "dense.weight");
}

SCENARIO(an_ops_own_backward_pass_joins_its_finding) {
  take_loss(OP(V(-INF), "log", 7, {load(1, V(0))}, FAMILY(LOG), EACH));
  for (int step = 0; step < 5; step++)
    end_step();
  update(load(1, V(1)), OP(V(INF), "div", 7, {load(1, V(0))}, BACKWARD("log")));
}
EXPECT(an_ops_own_backward_pass_joins_its_finding) {
  only_finding(run, "log", 7);
  assert_int_equal(run->harmless_count, 0);
}

static struct tensor *backward_birth(void) {
  return OP(V(NAN), "mul", 6, {load(1, V(0))}, BACKWARD("exp"));
}

SCENARIO(a_backward_birth_may_run_before_the_loss) {
  struct tensor *gradient = backward_birth();
  take_loss(zero_over_zero(7));
  update(load(1, V(1)), gradient);
}
EXPECT(a_backward_birth_may_run_before_the_loss) {
  only_finding(run, "div", 7);
  assert_int_equal(run->harmless_count, 0);
}

static void update_in_a_graph(struct tensor *gradient) {
  struct tensor *weight = load(1, V(1));
  OP(V(NAN), "add_", 99, {weight, gradient}, .traits = AGENT_OP_UNORDERED, .phase = PHASE_OPTIMIZER,
     .out = weight, .updates = AGENT_ROLE_WEIGHT);
}

SCENARIO(a_graph_whose_loss_is_finite_keeps_its_backward_birth) {
  update_in_a_graph(backward_birth());
  take_loss(load(1, V(1)));
  end_step();
  take_loss(zero_over_zero(7));
}
EXPECT(a_graph_whose_loss_is_finite_keeps_its_backward_birth) {
  assert_int_equal(only_finding(run, "mul", 6)->reached_step, 0);
}

SCENARIO(even_the_update_may_run_before_the_loss) {
  update_in_a_graph(backward_birth());
  take_loss(zero_over_zero(7));
}
EXPECT(even_the_update_may_run_before_the_loss) {
  only_finding(run, "div", 7);
  assert_int_equal(run->origins.count, 1);
  assert_int_equal(run->harmless_count, 0);
}

SCENARIO(a_new_fault_outranks_one_that_has_done_no_harm) {
  struct tensor *labels = load(2, V(NAN, 1));
  end_step();
  struct tensor *guess = OP(V(1, NAN), "sqrt", 7, {load(1, V(1, -1))}, FAMILY(SQRT), EACH);
  take_loss(slice(OP(V(NAN, NAN), "sub", 8, {guess, labels}, FAMILY(SUB), EACH), 1, 1));
}
EXPECT(a_new_fault_outranks_one_that_has_done_no_harm) {
  only_finding(run, "sqrt", 7);
}

SCENARIO(a_number_that_was_read_out_keeps_its_origin) {
  sink(AGENT_SINK_OUTPUT, zero_over_zero(7));
  take_loss(OP(V(NAN), "mul", 8, {load(1, V(1))}, FAMILY(MUL), EACH, .scalar = NAN));
}
EXPECT(a_number_that_was_read_out_keeps_its_origin) {
  only_finding(run, "div", 7);
}

SCENARIO(what_follows_from_poisoned_weights_is_a_consequence) {
  struct tensor *weight = load(1, V(1));
  update(weight, zero_over_zero(7));
  for (uint32_t step = 0; step < 5; step++) {
    end_step();
    take_loss(weight);
    update(load(2, V(1)), zero_over_zero(20 + step));
  }
}
EXPECT(what_follows_from_poisoned_weights_is_a_consequence) {
  only_finding(run, "div", 7);
  assert_int_equal(run->origins.count, 5);
  assert_string_equal(run->origins.items[4]->tally.rule, "after-poisoning");
  assert_int_equal(run->harmless_count, 0);
}

SCENARIO(a_fault_after_the_weights_are_restored_is_new) {
  struct tensor *weight = load(1, V(1));
  update(weight, zero_over_zero(7));
  OP(V(1), "restore", 8, .out = weight);
  for (int step = 0; step < 5; step++) {
    take_loss(step == 4 ? zero_over_zero(20) : weight);
    end_step();
  }
}
EXPECT(a_fault_after_the_weights_are_restored_is_new) {
  assert_int_equal(run->findings.count, 2);
}

SCENARIO(one_divergence_overflows_in_many_ops) {
  for (uint32_t step = 0; step < 5; step++) {
    take_loss(overflow(step ? "matmul" : "square", 10 - step));
    end_step();
  }
}
EXPECT(one_divergence_overflows_in_many_ops) {
  only_finding(run, "square", 10);
}

SCENARIO(an_update_that_leaves_bad_elements_alone_is_no_sink) {
  struct tensor *best = OP(V(INF, INF), "full", 2, .scalar = INF);
  update(best, load(1, V(1, 1)));
  OP(V(1, INF), "min_", 3, {best}, .out = best, .updates = AGENT_ROLE_WEIGHT);
}
EXPECT(an_update_that_leaves_bad_elements_alone_is_no_sink) {
  assert_int_equal(run->findings.count, 0);
}

static void skipped_step(void) {
  sink(AGENT_SINK_LOSS, OP(V(INF), "mul", 5, {load(1, V(3e38F))}, .traits = AGENT_OP_SCALES_LOSS));
  OP(V(INF), "mm", 4, {load(1, V(1e30F))}, BACKWARD("linear"));
  end_step();
}

SCENARIO(a_loss_scaler_excuses_the_steps_that_it_skips) {
  skipped_step();
  set_loss_scale(1);
}
EXPECT(a_loss_scaler_excuses_the_steps_that_it_skips) {
  assert_int_equal(run->findings.count, 0);
  assert_string_equal(run->origins.items[0]->tally.rule, "scaled-loss");
}

SCENARIO(a_collapsed_scale_excuses_nothing) {
  skipped_step();
  set_loss_scale(0.5F);
}
EXPECT(a_collapsed_scale_excuses_nothing) {
  assert_int_equal(only_finding(run, "mm", 4)->reached, SINK_LOSS_SCALE);
}

SCENARIO(a_loss_scaler_does_not_excuse_the_forward_pass) {
  sink(AGENT_SINK_LOSS,
       OP(V(INF), "mul", 5, {overflow("linear", 4)}, .traits = AGENT_OP_SCALES_LOSS));
}
EXPECT(a_loss_scaler_does_not_excuse_the_forward_pass) {
  only_finding(run, "linear", 4);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_fault_that_repeats_is_one_finding),
      cmocka_unit_test(two_faults_are_two_findings),
      cmocka_unit_test(a_second_birth_that_reached_the_loss_is_not_called_harmless),
      cmocka_unit_test(a_backward_birth_names_the_weight_and_the_forward_line),
      cmocka_unit_test(an_ops_own_backward_pass_joins_its_finding),
      cmocka_unit_test(a_backward_birth_may_run_before_the_loss),
      cmocka_unit_test(a_graph_whose_loss_is_finite_keeps_its_backward_birth),
      cmocka_unit_test(even_the_update_may_run_before_the_loss),
      cmocka_unit_test(a_new_fault_outranks_one_that_has_done_no_harm),
      cmocka_unit_test(a_number_that_was_read_out_keeps_its_origin),
      cmocka_unit_test(what_follows_from_poisoned_weights_is_a_consequence),
      cmocka_unit_test(a_fault_after_the_weights_are_restored_is_new),
      cmocka_unit_test(one_divergence_overflows_in_many_ops),
      cmocka_unit_test(an_update_that_leaves_bad_elements_alone_is_no_sink),
      cmocka_unit_test(a_loss_scaler_excuses_the_steps_that_it_skips),
      cmocka_unit_test(a_collapsed_scale_excuses_nothing),
      cmocka_unit_test(a_loss_scaler_does_not_excuse_the_forward_pass),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
