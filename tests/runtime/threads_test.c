/* Many threads at once, and forking among them. */
#include "tests/runtime/testing.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

/* SIZE is large enough for OpenBLAS to use its own threads. */
enum { THREADS = 4, SIZE = 96, STEPS = 5, FORKS = 10, CHILD_SECONDS = 60 };

typedef struct worker {
  pthread_t thread;
  double loss;
  bool kept_own_error;
} worker;

static tfc_tensor *shared_input;
static atomic_bool should_stop;

static double train(void) {
  tfc_pool_begin();
  tfc_scope_begin("worker");
  tfc_tensor *w = tfc_parameter("w", shared_input);
  tfc_optimizer *optimizer = tfc_sgd(&w, 1, 0.1, 0.9, 0);
  double loss = NAN;
  for (int step = 0; step < STEPS; step++) {
    tfc_tensor *logits = tfc_matmul(tfc_transpose(shared_input, 0, 1), w);
    tfc_tensor *mean = tfc_cross_entropy(logits, tfc_arange(SIZE));
    tfc_backward(mean);
    tfc_optimizer_step(optimizer);
    loss = tfc_item(mean);
  }
  tfc_optimizer_free(optimizer);
  tfc_release(w);
  tfc_scope_end();
  tfc_pool_end();
  return loss;
}

static void *work(void *argument) {
  worker *self = argument;
  do
    self->loss = train();
  while (!should_stop);
  bool was_clean = tfc_error_status() == TFC_OK;
  tfc_sum(shared_input, 5);
  self->kept_own_error = was_clean && tfc_error_status() == TFC_ERROR_SHAPE;
  tfc_release(shared_input);
  return NULL;
}

/* Returns the loss that every thread should reach. */
static double start_workers(worker workers[THREADS]) {
  tfc_rng *rng = tfc_rng_new(1);
  shared_input = tfc_normal(rng, TFC_SHAPE(SIZE, SIZE), 0, 0.1);
  tfc_rng_free(rng);
  double expected = train();
  should_stop = false;
  for (int i = 0; i < THREADS; i++) {
    tfc_retain(shared_input);
    assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
  }
  return expected;
}

static void stop_workers(worker workers[THREADS], double expected) {
  should_stop = true;
  for (int i = 0; i < THREADS; i++)
    pthread_join(workers[i].thread, NULL);
  for (int i = 0; i < THREADS; i++)
    assert_true(workers[i].loss == expected && workers[i].kept_own_error);
}

TEST(threads_get_the_same_bits_as_one_thread) {
  worker workers[THREADS];
  double expected = start_workers(workers), loss = train();
  stop_workers(workers, expected);
  assert_true(loss == expected);
}

static bool children_succeed(bool (*task)(double expected), double expected) {
  for (int i = 0; i < FORKS; i++) {
    pid_t child = fork();
    if (child == 0) {
      alarm(CHILD_SECONDS);
      _exit(task(expected) ? 0 : 1);
    }
    int status = -1;
    if (waitpid(child, &status, 0) != child || status != 0)
      return false;
  }
  return true;
}

static bool allocator_answers(double least_blocks) {
  return (double)tfc_memory_stat(TFC_MEMORY_LIVE_BLOCKS) >= least_blocks;
}

static bool trains(double expected) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  /* A sanitizer's own malloc is not safe in the child of a threaded process. */
  return isfinite(expected) && allocator_answers(1);
#else
  return train() == expected;
#endif
}

TEST(a_child_forked_among_busy_threads_can_train) {
  worker workers[THREADS];
  double expected = start_workers(workers);
  bool worked = children_succeed(trains, expected);
  stop_workers(workers, expected);
  assert_true(worked);
}

static void *hold_the_allocator(void *unused) {
  while (!should_stop)
    tfc_memory_trim();
  return unused;
}

TEST(a_child_never_inherits_a_locked_allocator) {
  pthread_t thread;
  should_stop = false;
  assert_int_equal(pthread_create(&thread, NULL, hold_the_allocator, NULL), 0);
  bool worked = children_succeed(allocator_answers, 0);
  should_stop = true;
  pthread_join(thread, NULL);
  assert_true(worked);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CHECKED(threads_get_the_same_bits_as_one_thread),
      CHECKED(a_child_forked_among_busy_threads_can_train),
      CHECKED(a_child_never_inherits_a_locked_allocator),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
