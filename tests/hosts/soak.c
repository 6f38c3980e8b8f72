/* soak STEPS: rounds of threads that train, with forks among them. After each round it prints a sum
 * of every loss and its resident memory in kB, and waits for a line on stdin. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tfc.h>
#include <unistd.h>

enum { ROUNDS = 10, THREADS = 16, FORKS_PER_ROUND = 3 };

struct worker {
  pthread_t thread;
  long steps;
  double sum;
};

/* Has a harmless birth in each step. */
static void *train(void *argument) {
  struct worker *self = argument;
  tfc_pool_begin();
  tfc_tensor *w = tfc_parameter("w", tfc_full(TFC_SHAPE(8), 0.5));
  tfc_optimizer *optimizer = tfc_sgd(&w, 1, 1e-4, 0.9, 0);
  for (long step = 0; step < self->steps; step++) {
    tfc_pool_begin();
    tfc_tensor *nothing = tfc_exp(tfc_log(tfc_zeros(TFC_SHAPE(8))));
    tfc_tensor *loss = tfc_sum(tfc_tanh(tfc_add(tfc_mul(w, w), nothing)), 0);
    tfc_backward(loss);
    tfc_optimizer_step(optimizer);
    self->sum += tfc_item(loss);
    tfc_pool_end();
    tfc_mark_step();
  }
  tfc_optimizer_free(optimizer);
  tfc_release(w);
  tfc_pool_end();
  return NULL;
}

static double train_in_child(void) {
  int status = -1;
  if (!fork()) {
    struct worker alone = {.steps = 50};
    alarm(120);
    train(&alone);
    _exit((int)alone.sum % 100);
  }
  wait(&status);
  return status;
}

static long resident_kb(void) {
  char line[128] = "", *second_field;
  FILE *file = fopen("/proc/self/statm", "r");
  if (!file || !fgets(line, sizeof line, file) || fclose(file))
    abort();
  strtol(line, &second_field, 10);
  return strtol(second_field, NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

int main(int argc, char **argv) {
  long steps = argc > 1 ? strtol(argv[1], NULL, 10) / ROUNDS / THREADS : 1;
  for (int round = 0; round < ROUNDS; round++) {
    struct worker workers[THREADS] = {0};
    double sum = 0;
    for (int i = 0; i < THREADS; i++) {
      workers[i].steps = steps + round;
      pthread_create(&workers[i].thread, NULL, train, &workers[i]);
    }
    for (int i = 0; i < FORKS_PER_ROUND; i++)
      sum += train_in_child();
    for (int i = 0; i < THREADS; i++) {
      pthread_join(workers[i].thread, NULL);
      sum += workers[i].sum;
    }
    dprintf(STDOUT_FILENO, "%a %ld\n", sum, resident_kb());
    getchar();
  }
  return tfc_error_status();
}
