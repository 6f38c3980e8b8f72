/* What the report makes of several processes. */
#include "agent/api/process.h"
#include "tests/agent/host.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void in_child(void (*work)(void)) {
  pid_t child = fork();
  if (!child) {
    work();
    _exit(0);
  }
  int status;
  if (waitpid(child, &status, 0) < 0 || status)
    abort();
}

static struct tensor *reduce_scatter(struct tensor *gradient, struct values shard) {
  return OP(shard, "reduce_scatter", 30, {gradient}, .phase = PHASE_BACKWARD,
            .flags = AGENT_VIEW_RECEIVED, .collective = COLLECTIVE_REDUCE_SCATTER);
}

/* Each step reduces a metric that is always NaN, and then the gradients. */
static void train(uint32_t rank) {
  agent_set_rank(rank, 2);
  struct tensor *shard = load(1, V(1));
  for (int step = 0; step < 3; step++) {
    reduce_scatter(OP(V(1, rank ? NAN : 1), "metric", 5), V(1));
    bool is_bad = step == 2;
    struct tensor *gradient =
        OP(V(is_bad && rank ? NAN : 1, 1), "div", 7, {load(2, V(0, 1))}, BACKWARD("sqrt"));
    update(shard, reduce_scatter(gradient, V(is_bad && !rank ? NAN : 1)));
    end_step();
  }
}

static void train_rank_0(void) {
  train(0);
}

static void train_rank_1(void) {
  train(1);
}

SCENARIO(a_rank_is_blamed_for_harm_that_only_another_shard_took) {
  in_child(train_rank_0);
  in_child(train_rank_1);
}
EXPECT(a_rank_is_blamed_for_harm_that_only_another_shard_took) {
  const struct finding *finding = only_finding(run, "div", 7);
  const struct entry *entry = run->findings.items[0];
  assert_int_equal(finding->step, 2);
  assert_int_equal(finding->reached, SINK_STATE);
  assert_string_equal(finding->path[0].op, "reduce_scatter");
  assert_int_equal(entry->process->info.rank, 1);
  assert_true(entry->receivers.count == 1 && entry->receivers.items[0] == 0);
  assert_int_equal(run->harmless_count, 1);
}

static void from_worker(const struct agent_op *op, struct agent_details *details) {
  (void)op;
  details->is_from_worker = true;
}

static void load_a_nan(void) {
  sink(AGENT_SINK_OUTPUT, OP(V(NAN), "log", 7, {load(1, V(-1))}, FAMILY(LOG)));
}

static void train_on_a_workers_batch(void) {
  static const struct agent_host host = {"loader", .describe = from_worker};
  in_child(load_a_nan);
  struct tensor *batch = tensor(V(NAN));
  struct agent_op op = op_at("receive", 9);
  struct agent_view output = batch->view;
  output.flags = AGENT_VIEW_ENTERED;
  op.host = &host;
  agent_op_begin(&op);
  op.outputs = &output;
  op.output_count = 1;
  agent_op_end(&op);
  take_loss(batch);
}

TEST(a_worker_is_joined_only_to_a_trainer_on_its_own_host) {
  const struct summary *seen = watch(train_on_a_workers_batch);
  only_finding(seen, "log", 7);
  struct summary apart;
  seen->run->processes.items[1].info.host = "another machine";
  summary_make(&apart, seen->run);
  only_finding(&apart, "receive", 9);
  summary_free(&apart);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_rank_is_blamed_for_harm_that_only_another_shard_took),
      cmocka_unit_test(a_worker_is_joined_only_to_a_trainer_on_its_own_host),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
