/* Who gets the blame. */
#include "tests/agent/host.h"

static struct tensor *log_of_zero(uint32_t line) {
  return OP(V(0, -INF), "log", line, {load(1, V(1, 0))}, FAMILY(LOG), EACH);
}

static struct tensor *mask(uint32_t line, struct values masked) {
  return OP(masked, "masked_fill", line, {load(1, V(1, 2))}, .scalar = -INF,
            .traits = AGENT_OP_ELEMENTWISE | AGENT_OP_SELECTS);
}

SCENARIO(a_nan_made_from_a_born_inf_is_blamed_on_the_inf) {
  end_step(); /* no op yet, so no step */
  take_loss(load(1, V(1)));
  end_step();
  take_loss(OP(V(0, NAN), "mul", 8, {load(2, V(1, 0)), log_of_zero(7)}, FAMILY(MUL), EACH));
}
EXPECT(a_nan_made_from_a_born_inf_is_blamed_on_the_inf) {
  const struct finding *finding = only_finding(run, "log", 7);
  assert_int_equal(finding->kind, VALUE_NEG_INF);
  assert_int_equal(finding->step, 1);
  assert_int_equal(finding->reached, SINK_LOSS);
  assert_string_equal(finding->explanation, "log(0): input[1] is 0");
  assert_string_equal(finding->inputs[0].producer, "load");
  assert_int_equal(finding->hop_count, 2);
  assert_string_equal(finding->path[0].note, "NaN: 0 * -Inf");
}

SCENARIO(a_discarded_birth_is_harmless_unless_read) {
  for (int step = 0; step < 5; step++) {
    take_loss(OP(V(0, 0), "where", 8, {log_of_zero(7)}, .traits = AGENT_OP_SELECTS));
    end_step();
  }
  sink(AGENT_SINK_OUTPUT, log_of_zero(20));
}
EXPECT(a_discarded_birth_is_harmless_unless_read) {
  assert_int_equal(run->findings.count, 0);
  assert_int_equal(run->harmless_count, 2);
  assert_true(run->origins.items[0]->escaped);
  assert_int_equal(run->origins.items[0]->finding.stack.frames[0].line, 20);
  assert_false(run->origins.items[1]->escaped);
  assert_int_equal(run->origins.items[1]->count, 5);
  assert_int_equal(run->origins.items[1]->last_step, 4);
}

SCENARIO(a_mask_is_silent) {
  take_loss(OP(V(1, 0), "softmax", 6, {mask(5, V(1, -INF))}, FAMILY(SOFTMAX)));
}
EXPECT(a_mask_is_silent) {
  assert_int_equal(run->findings.count + run->origins.count, 0);
}

SCENARIO(a_nan_made_from_a_mask_is_a_birth) {
  take_loss(OP(V(NAN, NAN), "softmax", 6, {mask(5, V(-INF, -INF))}, FAMILY(SOFTMAX)));
}
EXPECT(a_nan_made_from_a_mask_is_a_birth) {
  assert_string_equal(only_finding(run, "softmax", 6)->fault, "masked-row");
}

SCENARIO(a_mask_from_outside_is_a_mask_too) {
  struct tensor *sum = OP(V(-INF, 2), "add", 5, {load(1, V(1, 2)), load(2, V(-INF, 0))}, EACH);
  take_loss(OP(V(NAN), "softmax", 6, {slice(sum, 0, 1)}, FAMILY(SOFTMAX)));
}
EXPECT(a_mask_from_outside_is_a_mask_too) {
  assert_string_equal(only_finding(run, "softmax", 6)->fault, "masked-row");
}

SCENARIO(a_constant_that_reaches_the_loss_is_blamed) {
  take_loss(OP(V(-1, INF), "neg", 6, {mask(5, V(1, -INF))}, EACH));
}
EXPECT(a_constant_that_reaches_the_loss_is_blamed) {
  assert_int_equal(only_finding(run, "masked_fill", 5)->origin, ORIGIN_CONSTANT);
}

SCENARIO(an_overflow_beside_a_mask_is_a_birth) {
  struct tensor *scaled = OP(V(INF, -INF), "mul", 6, {mask(5, V(2, -INF))}, .scalar = 3e38, EACH);
  take_loss(OP(V(NAN, NAN), "softmax", 7, {scaled}, FAMILY(SOFTMAX)));
}
EXPECT(an_overflow_beside_a_mask_is_a_birth) {
  assert_string_equal(only_finding(run, "mul", 6)->fault, "overflow");
}

SCENARIO(bad_data_enters_where_it_is_loaded) {
  take_loss(OP(V(NAN), "matmul", 4, {load(3, V(1, NAN))}));
}
EXPECT(bad_data_enters_where_it_is_loaded) {
  const struct finding *finding = only_finding(run, "load", 3);
  assert_int_equal(finding->origin, ORIGIN_ENTERED);
  assert_int_equal(finding->output.facts.index[0], 1);
}

SCENARIO(unseen_storage_enters_at_its_first_op) {
  struct tensor *x = tensor(V(1, NAN));
  OP(V(1), "peek", 3, {x});
  take_loss(OP(V(1, NAN), "relu", 4, {x}, .traits = AGENT_OP_SELECTS));
}
EXPECT(unseen_storage_enters_at_its_first_op) {
  assert_int_equal(only_finding(run, "peek", 3)->origin, ORIGIN_ENTERED);
}

SCENARIO(a_write_behind_the_hosts_back_is_no_birth) {
  struct tensor *x = load(1, V(1, 2));
  write_tensor(x, V(1, NAN));
  take_loss(OP(V(1, NAN), "exp", 4, {x}, EACH));
}
EXPECT(a_write_behind_the_hosts_back_is_no_birth) {
  assert_int_equal(only_finding(run, "exp", 4)->origin, ORIGIN_ENTERED);
}

SCENARIO(a_reused_address_does_not_inherit) {
  struct tensor *x = OP(V(1, -INF), "log", 7, {load(1, V(3, 0))}, .family = AGENT_FAMILY_LOG);
  x->view.storage.generation += 1000;
  take_loss(OP(V(1, -INF), "copy", 9, {x}));
}
EXPECT(a_reused_address_does_not_inherit) {
  assert_int_equal(only_finding(run, "copy", 9)->origin, ORIGIN_ENTERED);
}

SCENARIO(unwritten_memory_is_blamed_only_when_read) {
  struct tensor *buffer = OP(V(NAN, NAN, NAN), "empty", 2, .flags = AGENT_VIEW_UNWRITTEN);
  for (int i = 0; i < 20; i++)
    OP(V(-INF), "copy_", 3, {slice(log_of_zero(7), 1, 1)}, .out = slice(buffer, 1 + i % 2, 1));
  OP(V(1, 1), "fill_", 4, .out = slice(buffer, 1, 2));
  take_loss(slice(buffer, 1, 2));
  end_step();
  take_loss(buffer);
}
EXPECT(unwritten_memory_is_blamed_only_when_read) {
  const struct finding *finding = only_finding(run, "empty", 2);
  assert_int_equal(finding->origin, ORIGIN_UNWRITTEN);
  assert_int_equal(finding->reached_step, 1);
}

SCENARIO(parts_of_one_storage_keep_their_own_origins) {
  struct tensor *buffer = load(1, V(0, 0, 0, 0));
  OP(V(0, -INF), "copy_", 3, {log_of_zero(7)}, .out = slice(buffer, 0, 2));
  OP(V(0, -INF), "copy_", 4, {log_of_zero(8)}, .out = slice(buffer, 2, 2));
  take_loss(slice(buffer, 0, 2));
}
EXPECT(parts_of_one_storage_keep_their_own_origins) {
  only_finding(run, "log", 7);
}

SCENARIO(an_op_in_place_says_that_its_input_is_gone) {
  struct tensor *x = load(1, V(1, 0));
  OP(V(0, -INF), "log_", 7, {x}, FAMILY(LOG), EACH, .out = x);
  take_loss(OP(V(0, NAN), "mul_", 8, {x}, FAMILY(MUL), EACH, .out = x));
}
EXPECT(an_op_in_place_says_that_its_input_is_gone) {
  const struct finding *finding = only_finding(run, "log_", 7);
  assert_int_equal(finding->inputs[0].facts.keeping, KEPT_OVERWRITTEN);
  assert_string_equal(finding->explanation, "log(0): input was overwritten in place");
}

SCENARIO(lineage_passes_through_a_container) {
  struct tensor *list = tensor(V(0));
  list->view.dtype = DTYPE_CONTAINER;
  OP(V(0), "push", 8, {log_of_zero(7)}, .out = list);
  take_loss(OP(V(0, -INF), "stack", 9, {list}, .traits = AGENT_OP_SELECTS));
}
EXPECT(lineage_passes_through_a_container) {
  only_finding(run, "log", 7);
}

SCENARIO(a_collective_brings_other_ranks_values) {
  struct tensor *x = load(1, V(1, 2));
  OP(V(1, 2), "all_reduce", 5, {x}, .out = x, .flags = AGENT_VIEW_RECEIVED,
     .collective = COLLECTIVE_REDUCE);
  write_tensor(x, V(NAN, 2));
  update(load(2, V(1, 1)), x);
}
EXPECT(a_collective_brings_other_ranks_values) {
  assert_int_equal(only_finding(run, "all_reduce", 5)->origin, ORIGIN_RECEIVED);
}

SCENARIO(a_collective_does_not_clear_the_guilty_rank) {
  struct tensor *x = log_of_zero(7);
  update(load(2, V(1, 1)), OP(V(0, -INF), "all_reduce", 8, {x}, .out = x,
                              .flags = AGENT_VIEW_RECEIVED, .collective = COLLECTIVE_REDUCE));
}
EXPECT(a_collective_does_not_clear_the_guilty_rank) {
  only_finding(run, "log", 7);
}

SCENARIO(each_tensor_of_a_list_op_has_its_own_lineage) {
  struct tensor *older = log_of_zero(6), *newer = log_of_zero(7), *result = tensor(V(0, -INF));
  struct agent_view inputs[] = {older->view, newer->view},
                    outputs[] = {tensor(V(0, -INF))->view, result->view};
  inputs[0].group = outputs[0].group = 1;
  inputs[1].group = outputs[1].group = 2;
  struct agent_op op = op_at("foreach_copy", 8);
  op.inputs = inputs;
  op.outputs = outputs;
  op.input_count = op.output_count = 2;
  agent_op_begin(&op);
  agent_op_end(&op);
  take_loss(result);
}
EXPECT(each_tensor_of_a_list_op_has_its_own_lineage) {
  only_finding(run, "log", 7);
}

SCENARIO(a_long_path_keeps_its_ends_and_the_turn_to_nan) {
  struct tensor *x = log_of_zero(7);
  for (int i = 0; i < 100; i++)
    x = OP(i < 50 ? V(0, -INF) : V(0, NAN), i == 50 ? "turn" : "pass", 8, {x});
  take_loss(x);
}
EXPECT(a_long_path_keeps_its_ends_and_the_turn_to_nan) {
  const struct finding *finding = only_finding(run, "log", 7);
  uint64_t position = 0, turn = 0;
  for (uint32_t i = 0; i < finding->hop_count; i++) {
    position += finding->path[i].omitted_before + 1;
    turn = is_set(finding->path[i].note) ? position : turn;
  }
  assert_int_equal(position, 101);
  assert_int_equal(turn, 51);
}

SCENARIO(other_devices_are_unwatched_and_their_values_enter) {
  struct tensor *x = tensor(V(NAN));
  x->view.device = DEVICE_OTHER;
  OP(V(NAN), "kernel", 4, .out = x);
  take_loss(OP(V(NAN), "to_cpu", 5, {x}));
}
EXPECT(other_devices_are_unwatched_and_their_values_enter) {
  assert_int_equal(only_finding(run, "to_cpu", 5)->origin, ORIGIN_ENTERED);
  assert_int_equal(run->run->processes.items[0].unwatched.count, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_nan_made_from_a_born_inf_is_blamed_on_the_inf),
      cmocka_unit_test(a_discarded_birth_is_harmless_unless_read),
      cmocka_unit_test(a_mask_is_silent),
      cmocka_unit_test(a_nan_made_from_a_mask_is_a_birth),
      cmocka_unit_test(a_mask_from_outside_is_a_mask_too),
      cmocka_unit_test(a_constant_that_reaches_the_loss_is_blamed),
      cmocka_unit_test(an_overflow_beside_a_mask_is_a_birth),
      cmocka_unit_test(bad_data_enters_where_it_is_loaded),
      cmocka_unit_test(unseen_storage_enters_at_its_first_op),
      cmocka_unit_test(a_write_behind_the_hosts_back_is_no_birth),
      cmocka_unit_test(a_reused_address_does_not_inherit),
      cmocka_unit_test(unwritten_memory_is_blamed_only_when_read),
      cmocka_unit_test(parts_of_one_storage_keep_their_own_origins),
      cmocka_unit_test(an_op_in_place_says_that_its_input_is_gone),
      cmocka_unit_test(lineage_passes_through_a_container),
      cmocka_unit_test(a_collective_brings_other_ranks_values),
      cmocka_unit_test(a_collective_does_not_clear_the_guilty_rank),
      cmocka_unit_test(each_tensor_of_a_list_op_has_its_own_lineage),
      cmocka_unit_test(a_long_path_keeps_its_ends_and_the_turn_to_nan),
      cmocka_unit_test(other_devices_are_unwatched_and_their_values_enter),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
