/* What an observer is told. observer.c checks the promises that hold for every call. */
#include "tests/runtime/observer.h"
#include "tests/runtime/testing.h"

#include <stdio.h>
#include <string.h>

typedef struct seen_call {
  tfc_call call; /* its arrays are gone */
  tfc_operand outputs[3];
  double first_scalar;
} seen_call;

static seen_call calls[64];
static size_t call_count;
static char events[256];
static tfc_operand last_operand;

static void record_call(const tfc_call *call) {
  assert_true(call_count < COUNT_OF(calls));
  seen_call *seen = &calls[call_count++];
  *seen = (seen_call){.call = *call, .first_scalar = call->scalar_count ? call->scalars[0] : 0};
  memcpy(seen->outputs, call->outputs, call->output_count * sizeof *call->outputs);
}

static void record_event(const tfc_event *event) {
  static const char *const kinds[] = {"step", "begin:", "end", "allocate", "free", "loss", "read"};
  size_t used = strlen(events);
  snprintf(events + used, sizeof events - used, "%s%s ", kinds[event->kind],
           event->name ? event->name : "");
  if (event->operand)
    last_operand = *event->operand;
}

static void start_recording(void) {
  call_count = 0;
  events[0] = '\0';
  on_call = record_call;
  on_event = record_event;
}

static const seen_call *find_call(const char *op, tfc_phase phase) {
  for (size_t i = 0; i < call_count; i++)
    if (strcmp(calls[i].call.op->name, op) == 0 && calls[i].call.phase == phase)
      return &calls[i];
  fail_msg("%s did not run in phase %d", op, phase);
  return calls;
}

TEST(a_gradient_has_the_site_and_scope_of_its_forward_op) {
  tfc_tensor *w = test_parameter("w", FLOATS(4));
  start_recording();
  tfc_scope_begin("encoder");
  tfc_scope_begin("norm");
  tfc_tensor *root = tfc_sqrt(w);
  tfc_scope_end();
  tfc_scope_end();
  tfc_backward(tfc_neg(root));

  const tfc_call *forward = &find_call("sqrt", TFC_PHASE_FORWARD)->call;
  const tfc_call *gradient = &find_call("div", TFC_PHASE_BACKWARD)->call;
  const tfc_call *seed = &find_call("fill", TFC_PHASE_BACKWARD)->call;
  assert_string_equal(forward->scope, "encoder/norm");
  assert_ptr_equal(gradient->scope, forward->scope);
  assert_ptr_equal(gradient->caller, forward->caller);
  assert_ptr_equal(gradient->forward_op, forward->op);
  assert_null(seed->forward_op);
  assert_null(seed->scope);
  assert_ptr_not_equal(seed->caller, forward->caller);
  assert_null(find_call("neg", TFC_PHASE_BACKWARD)->call.scope);
}

TEST(the_parts_of_a_composed_op_share_its_caller) {
  tfc_tensor *x = tfc_zeros(TFC_SHAPE(2, 3));
  start_recording();
  tfc_softmax(x, 0);
  assert_true(call_count > 1);
  for (size_t i = 1; i < call_count; i++)
    assert_ptr_equal(calls[i].call.caller, calls[0].call.caller);
}

__attribute__((noinline)) static tfc_tensor *ends_in_an_op(tfc_tensor *x) {
  return tfc_log(x);
}

TEST(an_op_is_never_a_tail_call) {
  tfc_tensor *x = FLOATS(1);
  start_recording();
  ends_in_an_op(ends_in_an_op(x));
  assert_ptr_equal(calls[0].call.caller, calls[1].call.caller);
}

TEST(equal_scope_paths_are_one_pointer) {
  start_recording();
  tfc_scope_begin("a/b");
  FLOATS(1);
  tfc_scope_end();
  tfc_scope_begin((char[]){"a"});
  tfc_scope_begin("b");
  FLOATS(1);
  for (int depth = 0; depth < 100; depth++)
    tfc_scope_begin("deep");
  for (int depth = 0; depth < 100; depth++)
    tfc_scope_end();
  FLOATS(1);
  for (int excess = 0; excess < 3; excess++)
    tfc_scope_end();
  FLOATS(1);
  assert_ptr_equal(calls[0].call.scope, calls[1].call.scope);
  assert_ptr_equal(calls[0].call.scope, calls[2].call.scope);
  assert_null(calls[3].call.scope);
}

TEST(constants_are_scalars_and_views_keep_their_storage) {
  start_recording();
  tfc_tensor *x = tfc_named(FLOATS(1, 2, 3), "x");
  tfc_masked_fill(tfc_slice(x, 0, 1, 3, 1), tfc_empty(TFC_INT32, TFC_SHAPE(0, 1)), -INFINITY);
  const tfc_operand *whole = find_call("import", TFC_PHASE_INPUT)->outputs;
  const tfc_operand *part = find_call("slice", TFC_PHASE_FORWARD)->outputs;
  assert_ptr_equal(part->storage, whole->storage);
  assert_int_equal(part->offset_bytes, 4);
  assert_int_equal(part->storage_bytes, 12);
  assert_string_equal(part->name, "x");
  assert_int_equal(find_call("empty", TFC_PHASE_FORWARD)->call.op->traits, TFC_OP_UNWRITTEN);
  assert_true(find_call("masked_fill", TFC_PHASE_FORWARD)->first_scalar == -INFINITY);
}

static const seen_call *update_with(tfc_optimizer *optimizer, tfc_tensor *w, const char *op) {
  tfc_backward(w);
  start_recording();
  tfc_optimizer_step(optimizer);
  tfc_optimizer_free(optimizer);
  assert_int_equal(call_count, 1);
  const seen_call *update = find_call(op, TFC_PHASE_OPTIMIZER);
  assert_string_equal(update->outputs[0].name, "w");
  assert_int_equal(update->outputs[0].flags, TFC_OPERAND_STATE);
  assert_int_equal(update->outputs[1].flags, TFC_OPERAND_STATE | TFC_OPERAND_FOLLOWS_FIRST);
  return update;
}

TEST(an_update_is_one_op_on_named_state) {
  tfc_tensor *w = test_parameter("w", FLOATS(1));
  const seen_call *update = update_with(tfc_sgd(&w, 1, 0.1, 0.9, 0), w, "sgd_update");
  assert_string_equal(update->outputs[1].name, "w/momentum");
  update = update_with(tfc_adamw(&w, 1, 0.1, 0.9, 0.99, 1e-8, 0), w, "adamw_update");
  assert_string_equal(update->outputs[2].name, "w/second_moment");
  assert_int_equal(update->outputs[2].flags, TFC_OPERAND_STATE);
}

TEST(events_come_in_order) {
  tfc_tensor *w = test_parameter("w", FLOATS(1));
  start_recording();
  tfc_trace_begin("backward");
  tfc_backward(w);
  tfc_trace_end();
  tfc_item(w);
  assert_string_equal(last_operand.name, "w");
  tfc_clear_grad(w);
  tfc_mark_step();
  assert_string_equal(events, "begin:backward loss allocate end read free step ");
}

TEST(a_reused_storage_has_a_new_generation) {
  start_recording();
  tfc_release(FLOATS(1, 2, 3));
  tfc_operand freed = last_operand;
  assert_int_equal(freed.storage_bytes, 12);
  assert_int_equal(freed.generation, calls[0].outputs[0].generation);
  FLOATS(4);
  assert_ptr_equal(last_operand.storage, freed.storage);
  assert_true(last_operand.generation > freed.generation);
}

TEST(matmul_and_its_gradients_copy_nothing) {
  tfc_tensor *a = test_parameter("a", tfc_zeros(TFC_SHAPE(2, 3)));
  tfc_tensor *b = test_parameter("b", tfc_zeros(TFC_SHAPE(4, 3)));
  tfc_optimizer *optimizer = tfc_sgd((tfc_tensor *[]){a, b}, 2, 1, 0, 0);
  start_recording();
  tfc_backward(tfc_cross_entropy(tfc_matmul(a, tfc_transpose(b, 0, 1)), INTEGERS(0, 1)));
  tfc_optimizer_step(optimizer);
  tfc_optimizer_free(optimizer);
  for (size_t i = 0; i < call_count; i++)
    assert_string_not_equal(calls[i].call.op->name, "copy");
}

TEST(the_gradient_of_max_pooling_selects_unless_windows_overlap) {
  tfc_tensor *x = test_parameter("x", tfc_zeros(TFC_SHAPE(1, 5, 5, 1)));
  for (int stride = 1; stride <= 3; stride++) {
    start_recording();
    tfc_backward(tfc_sum(tfc_max_pool2d(x, 2, stride), TFC_ALL_AXES));
    assert_int_equal(find_call("max_pool2d_backward", TFC_PHASE_BACKWARD)->outputs[0].flags,
                     stride == 1 ? 0 : TFC_OPERAND_SELECTED);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CHECKED(a_gradient_has_the_site_and_scope_of_its_forward_op),
      CHECKED(the_parts_of_a_composed_op_share_its_caller),
      CHECKED(an_op_is_never_a_tail_call),
      CHECKED(equal_scope_paths_are_one_pointer),
      CHECKED(constants_are_scalars_and_views_keep_their_storage),
      CHECKED(an_update_is_one_op_on_named_state),
      CHECKED(events_come_in_order),
      CHECKED(a_reused_storage_has_a_new_generation),
      CHECKED(matmul_and_its_gradients_copy_nothing),
      CHECKED(the_gradient_of_max_pooling_selects_unless_windows_overlap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
