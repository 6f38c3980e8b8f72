/* Regions that can be replayed, and roles. */
#include "tests/agent/host.h"

#include <stdlib.h>
#include <string.h>

static int replays;
static struct tensor *region_input;
static const struct agent_host compiler = {"compiler", .ends_steps = true};

static struct tensor *run_region(agent_replay *replay, struct values given, struct values result) {
  struct agent_op op = op_at("graph", 20);
  region_input = load(1, given);
  struct agent_view input = region_input->view;
  op.host = &compiler;
  op.type.traits = AGENT_OP_REGION;
  op.replay = replay;
  op.inputs = &input;
  op.input_count = 1;
  agent_op_begin(&op);
  struct tensor *output = tensor(result);
  struct agent_view view = output->view;
  op.outputs = &view;
  op.output_count = 1;
  agent_op_end(&op);
  return output;
}

/* It also makes a NaN that goes nowhere, updates a copy of a weight with it, and ends a step. */
static enum agent_replay_end replay_log(const struct agent_op *region, struct text *why) {
  (void)why;
  replays++;
  update(load(2, V(1)), OP(V(NAN), "sqrt", 6, {load(1, V(-1))}, FAMILY(SQRT), EACH));
  end_step();
  struct tensor *x = OP(V(-INF, 0), "log", 7, {region_input}, FAMILY(LOG), EACH);
  agent_replayed(region, 0, &OP(V(INF, 0), "neg", 8, {x}, EACH)->view);
  return AGENT_REPLAY_EXACT;
}

static enum agent_replay_end replay_finite(const struct agent_op *region, struct text *why) {
  (void)why;
  agent_replayed(region, 0, &OP(V(0, 0), "log", 7, {region_input}, FAMILY(LOG), EACH)->view);
  return AGENT_REPLAY_EXACT;
}

static enum agent_replay_end refuse(const struct agent_op *region, struct text *why) {
  (void)region;
  text_add(why, "it has a collective");
  return AGENT_REPLAY_REFUSED;
}

static enum agent_replay_end replay_inexactly(const struct agent_op *region, struct text *why) {
  replay_finite(region, why);
  if (agent_replay_explains(region))
    abort();
  text_add(why, "it drew other numbers");
  return AGENT_REPLAY_INEXACT;
}

static enum agent_replay_end raise_error(const struct agent_op *region, struct text *why) {
  (void)region;
  struct agent_op op = op_at("gather", 7);
  op.inputs = &region_input->view;
  op.input_count = 1;
  agent_replay_failed(&op);
  text_add(why, "index 9 is out of range");
  return AGENT_REPLAY_RAISED;
}

SCENARIO(a_replay_gives_the_origin_and_nothing_else) {
  take_loss(run_region(replay_log, V(1, 1), V(0, 0)));
  end_step();
  if (replays)
    abort();
  take_loss(run_region(replay_log, V(0, 1), V(INF, 0)));
  end_step();
}
EXPECT(a_replay_gives_the_origin_and_nothing_else) {
  const struct finding *finding = only_finding(run, "log", 7);
  assert_string_equal(finding->fault, "log-zero");
  assert_int_equal(finding->step, 1);
  assert_int_equal(finding->reached, SINK_LOSS);
  assert_int_equal(run->steps, 2);
}

SCENARIO(a_region_that_is_always_bad_is_replayed_once) {
  for (int step = 0; step < 5; step++) {
    struct tensor *mask = run_region(replay_log, V(0, 1), V(INF, 0));
    if (step == 4)
      take_loss(mask);
    end_step();
  }
  if (replays != 1)
    abort();
}
EXPECT(a_region_that_is_always_bad_is_replayed_once) {
  assert_int_equal(only_finding(run, "log", 7)->reached_step, 4);
}

SCENARIO(a_replay_that_stays_finite_is_news) {
  take_loss(run_region(replay_finite, V(1, 1), V(NAN, 0)));
}
EXPECT(a_replay_that_stays_finite_is_news) {
  assert_string_equal(only_finding(run, "graph", 20)->fault, "compiled-only");
}

SCENARIO(a_region_says_why_it_was_not_replayed) {
  take_loss(run_region(refuse, V(1, 1), V(NAN, 0)));
}
EXPECT(a_region_says_why_it_was_not_replayed) {
  const struct finding *finding = only_finding(run, "graph", 20);
  assert_string_equal(finding->fault, "fused");
  assert_non_null(strstr(finding->note, "it has a collective"));
}

SCENARIO(an_inexact_replay_that_stays_finite_proves_nothing) {
  take_loss(run_region(replay_inexactly, V(1, 1), V(NAN, 0)));
}
EXPECT(an_inexact_replay_that_stays_finite_proves_nothing) {
  const struct finding *finding = only_finding(run, "graph", 20);
  assert_string_equal(finding->fault, "fused");
  assert_non_null(strstr(finding->note, "it drew other numbers"));
}

SCENARIO(an_op_that_fails_in_a_replay_is_the_origin) {
  take_loss(run_region(raise_error, V(1, 1), V(NAN, 0)));
}
EXPECT(an_op_that_fails_in_a_replay_is_the_origin) {
  const struct finding *finding = only_finding(run, "gather", 7);
  assert_string_equal(finding->fault, "raises-uncompiled");
  assert_non_null(strstr(finding->note, "index 9 is out of range"));
}

SCENARIO(a_nan_that_stays_is_replayed_ever_more_rarely) {
  for (int step = 0; step < 100; step++) {
    run_region(replay_log, V(0, 1), V(NAN, 0));
    end_step();
  }
  if (replays != 7) /* at 1, 2, 4 and so on to 64 */
    abort();
}
EXPECT(a_nan_that_stays_is_replayed_ever_more_rarely) {
  assert_int_equal(run->steps, 100);
}

static void write_nan(struct tensor *x) {
  OP(V(NAN), "add_", 9, {x, OP(V(NAN), "div", 7, {load(1, V(0))})}, .out = x,
     .flags = AGENT_VIEW_UPDATED);
}

SCENARIO(a_role_makes_a_sink_and_names_a_part) {
  struct tensor *flat = load(1, V(1, 2)), *bias = slice(flat, 1, 1);
  agent_set_role(&slice(flat, 0, 1)->view, AGENT_ROLE_WEIGHT, agent_name_of("0.weight"));
  agent_set_role(&bias->view, AGENT_ROLE_WEIGHT, agent_name_of("0.bias"));
  write_nan(bias);
}
EXPECT(a_role_makes_a_sink_and_names_a_part) {
  assert_string_equal(only_finding(run, "div", 7)->sink_name, "0.bias");
}

SCENARIO(a_role_moves_to_the_storage_that_replaces_its_own) {
  struct tensor *old = load(1, V(1)), *replacement = load(2, V(1));
  agent_set_role(&old->view, AGENT_ROLE_BUFFER, agent_name_of("mean"));
  agent_replace(&old->view, &replacement->view);
  write_nan(replacement);
}
EXPECT(a_role_moves_to_the_storage_that_replaces_its_own) {
  assert_string_equal(only_finding(run, "div", 7)->sink_name, "mean");
}

SCENARIO(a_metric_or_a_new_storage_at_a_weights_address_is_no_sink) {
  struct tensor *metric = load(1, V(1)), *reused = load(2, V(1));
  agent_set_role(&metric->view, AGENT_ROLE_METRIC, 0);
  agent_set_role(&reused->view, AGENT_ROLE_WEIGHT, 0);
  reused->view.storage.generation += 1000;
  write_nan(metric);
  write_nan(reused);
}
EXPECT(a_metric_or_a_new_storage_at_a_weights_address_is_no_sink) {
  assert_int_equal(run->findings.count, 0);
  assert_int_equal(run->harmless_count, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_replay_gives_the_origin_and_nothing_else),
      cmocka_unit_test(a_region_that_is_always_bad_is_replayed_once),
      cmocka_unit_test(a_replay_that_stays_finite_is_news),
      cmocka_unit_test(a_region_says_why_it_was_not_replayed),
      cmocka_unit_test(an_inexact_replay_that_stays_finite_proves_nothing),
      cmocka_unit_test(an_op_that_fails_in_a_replay_is_the_origin),
      cmocka_unit_test(a_nan_that_stays_is_replayed_ever_more_rarely),
      cmocka_unit_test(a_role_makes_a_sink_and_names_a_part),
      cmocka_unit_test(a_role_moves_to_the_storage_that_replaces_its_own),
      cmocka_unit_test(a_metric_or_a_new_storage_at_a_weights_address_is_no_sink),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
