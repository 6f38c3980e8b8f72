/* Values that a hook cannot show, and constants that reach state. */
#include "tests/agent/host.h"

#include <string.h>

static void differentiate_with_saved_nan(void) {
  struct tensor *saved = tensor(V(1, NAN));
  saved->view.flags = AGENT_VIEW_SAVED;
  update(load(2, V(1, 1)), OP(V(1, NAN), "softmax_backward", 8, {saved}, BACKWARD("loss")));
}

SCENARIO(a_saved_value_inherits_what_its_forward_op_read) {
  struct tensor *logits = OP(V(1, NAN), "div", 7, {load(1, V(1, 0))}, FAMILY(DIV), EACH);
  take_loss(OP(V(1), "loss", 8, {logits}, .traits = AGENT_OP_SAVES));
  differentiate_with_saved_nan();
}
EXPECT(a_saved_value_inherits_what_its_forward_op_read) {
  assert_int_equal(only_finding(run, "div", 7)->reached, SINK_STATE);
}

SCENARIO(a_saved_value_that_nothing_explains_is_not_data) {
  take_loss(OP(V(1), "loss", 8, {load(1, V(1, 0))}, .traits = AGENT_OP_SAVES));
  differentiate_with_saved_nan();
}
EXPECT(a_saved_value_that_nothing_explains_is_not_data) {
  assert_int_equal(only_finding(run, "softmax_backward", 8)->origin, ORIGIN_BIRTH);
}

SCENARIO(data_too_large_to_scan_still_enters) {
  take_loss(OP(V(1, NAN), "map", 3, .flags = AGENT_VIEW_ENTERED | AGENT_VIEW_UNWRITTEN));
}
EXPECT(data_too_large_to_scan_still_enters) {
  assert_int_equal(only_finding(run, "map", 3)->origin, ORIGIN_ENTERED);
}

SCENARIO(a_forgotten_storage_has_no_lineage) {
  struct tensor *dead = OP(V(-INF), "log", 7, {load(1, V(0))}, FAMILY(LOG));
  agent_forget(&dead->view.storage);
  take_loss(OP(V(INF), "neg", 9, {dead}));
}
EXPECT(a_forgotten_storage_has_no_lineage) {
  assert_int_equal(only_finding(run, "neg", 9)->origin, ORIGIN_ENTERED);
}

SCENARIO(a_mask_copied_into_state_is_a_first_value) {
  OP(V(-INF, -INF), "copy", 6, {OP(V(-INF, -INF), "full", 5, .scalar = -INF)},
     .traits = AGENT_OP_SELECTS, .out = load(1, V(1, 2)), .updates = AGENT_ROLE_WEIGHT);
}
EXPECT(a_mask_copied_into_state_is_a_first_value) {
  assert_int_equal(run->findings.count, 0);
}

SCENARIO(a_nan_argument_is_not_called_a_mask) {
  take_loss(OP(V(NAN), "mul", 4, {load(1, V(1))}, .scalar = NAN, EACH));
}
EXPECT(a_nan_argument_is_not_called_a_mask) {
  assert_string_equal(only_finding(run, "mul", 4)->fault, "nan-argument");
}

SCENARIO(an_inf_that_enters_a_compiled_region_explains_no_nan) {
  struct tensor *mask = OP(V(0, -INF), "log", 3, {load(1, V(1, 0))}, FAMILY(LOG));
  take_loss(OP(V(NAN, 0), "region", 4, {mask}, .traits = AGENT_OP_REGION));
}
EXPECT(an_inf_that_enters_a_compiled_region_explains_no_nan) {
  assert_string_equal(only_finding(run, "region", 4)->fault, "fused");
}

SCENARIO(a_path_through_a_compiled_region_is_not_certain) {
  take_loss(OP(V(NAN), "region", 4, {load(2, V(NAN))}, .traits = AGENT_OP_REGION));
}
EXPECT(a_path_through_a_compiled_region_is_not_certain) {
  assert_non_null(strstr(only_finding(run, "load", 2)->hint, "TFC_UNFUSE=1"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_saved_value_inherits_what_its_forward_op_read),
      cmocka_unit_test(a_saved_value_that_nothing_explains_is_not_data),
      cmocka_unit_test(data_too_large_to_scan_still_enters),
      cmocka_unit_test(a_forgotten_storage_has_no_lineage),
      cmocka_unit_test(a_mask_copied_into_state_is_a_first_value),
      cmocka_unit_test(a_nan_argument_is_not_called_a_mask),
      cmocka_unit_test(an_inf_that_enters_a_compiled_region_explains_no_nan),
      cmocka_unit_test(a_path_through_a_compiled_region_is_not_certain),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
