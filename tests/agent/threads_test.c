/* Ops on several threads. */
#include "tests/agent/host.h"

#include <pthread.h>

#define THREADS 6
#define STEPS_PER_THREAD 1500

static void *end_op(void *op) {
  agent_op_end(op);
  return NULL;
}

SCENARIO(an_op_may_end_on_another_thread) {
  struct tensor *x = load(1, V(0)), *result = tensor(V(-INF));
  struct agent_op op = op_at("log", 7);
  op.inputs = &x->view;
  op.outputs = &result->view;
  op.input_count = op.output_count = 1;
  agent_op_begin(&op);
  pthread_t thread;
  pthread_create(&thread, NULL, end_op, &op);
  pthread_join(thread, NULL);
  take_loss(result);
}
EXPECT(an_op_may_end_on_another_thread) {
  only_finding(run, "log", 7);
  assert_int_equal(run->ops, 3);
}

static void *train_on_thread(void *shared) {
  for (int step = 0; step < STEPS_PER_THREAD; step++) {
    struct tensor *logs = OP(V(0, -INF), "log", 5, {shared}, FAMILY(LOG), EACH);
    struct tensor *kept = OP(V(0, 0), "where", 6, {logs}, .traits = AGENT_OP_SELECTS);
    take_loss(OP(step == 1000 ? V(NAN, 0) : V(0, 0), "div", 7, {kept}, FAMILY(DIV), EACH));
    agent_free(&logs->view.storage, DEVICE_CPU, 0);
    end_step();
  }
  return NULL;
}

SCENARIO(many_threads_lose_nothing) {
  pthread_t threads[THREADS];
  struct tensor *shared = load(1, V(1, 0));
  for (int i = 0; i < THREADS; i++)
    pthread_create(&threads[i], NULL, train_on_thread, shared);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
}
EXPECT(many_threads_lose_nothing) {
  only_finding(run, "div", 7);
  assert_int_equal(run->findings.items[0]->count, THREADS);
  assert_int_equal(run->harmless_count, 1);
  assert_int_equal(run->origins.items[0]->count, THREADS * STEPS_PER_THREAD);
  assert_int_equal(run->ops, 1 + 4 * THREADS * STEPS_PER_THREAD);
  assert_int_equal(run->dropped, 0);
  assert_int_equal(run->run->processes.items[0].step_summaries, THREADS * STEPS_PER_THREAD);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_op_may_end_on_another_thread),
      cmocka_unit_test(many_threads_lose_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
