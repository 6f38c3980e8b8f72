/* Programs on the runtime that cross devices, threads and processes: devices CASE */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tfc.h>
#include <unistd.h>

#define CPU ((tfc_device){TFC_DEVICE_CPU, 0})
#define GPU(index) ((tfc_device){TFC_DEVICE_CUDA, index})
#define FOUR TFC_SHAPE(4)

static void learn_from(tfc_tensor *x) {
  tfc_use_device(tfc_device_of(x));
  tfc_tensor *loss = tfc_sum(tfc_mul(tfc_parameter("w", tfc_full(FOUR, 1)), x), TFC_ALL_AXES);
  tfc_backward(loss);
  printf("%g\n", fabs(tfc_item(loss)));
  tfc_mark_step();
}

static tfc_tensor *bad_on(tfc_device device) {
  tfc_use_device(device);
  return tfc_log(tfc_zeros(FOUR)); /* origin */
}

/* The source is freed, and its memory used again, long before the copy is judged. */
static void move(tfc_device from, tfc_device to) {
  tfc_pool_begin();
  tfc_tensor *moved = tfc_retain(tfc_to_device(bad_on(from), to));
  tfc_pool_end();
  for (int i = 0; i < 8; i++)
    tfc_release(tfc_full(FOUR, i));
  learn_from(moved);
}

static void *make_bad(void *unused) {
  (void)unused;
  return bad_on(GPU(0));
}

static void *consume(void *x) {
  learn_from(x);
  return NULL;
}

static void cross_threads(void) {
  pthread_t thread;
  void *x;
  pthread_create(&thread, NULL, make_bad, NULL);
  pthread_join(thread, &x);
  pthread_create(&thread, NULL, consume, x);
  pthread_join(thread, NULL);
}

static void *work(void *number) {
  tfc_use_device(GPU((int)(intptr_t)number % tfc_device_count(TFC_DEVICE_CUDA)));
  for (int i = 0; i < 300; i++) {
    tfc_pool_begin();
    tfc_exp(tfc_masked_fill(tfc_zeros(FOUR), tfc_arange(4), -INFINITY));
    tfc_pool_end();
  }
  learn_from(bad_on(tfc_device_of(tfc_zeros(FOUR))));
  return NULL;
}

static void crowd(void) {
  pthread_t threads[6];
  for (intptr_t i = 0; i < 6; i++)
    pthread_create(&threads[i], NULL, work, (void *)i);
  for (int i = 0; i < 6; i++)
    pthread_join(threads[i], NULL);
}

/* More ops than the queue and the ring of cards hold, with nothing read until the end. */
static void run_ahead(void) {
  tfc_use_device(GPU(0));
  tfc_tensor *x = tfc_zeros(FOUR);
  for (int i = 0; i < 20000; i++)
    tfc_release(tfc_add(x, x));
  learn_from(bad_on(GPU(0)));
}

static void exit_at_once(void) {
  tfc_tensor *x = bad_on(GPU(0));
  tfc_backward(tfc_sum(tfc_mul(tfc_parameter("w", tfc_full(FOUR, 1)), x), TFC_ALL_AXES));
  _exit(0);
}

static void fork_with_work_queued(void) {
  tfc_tensor *x = bad_on(GPU(0));
  if (!fork()) {
    printf("%s\n", tfc_neg(x) ? "no error" : tfc_error_message());
    tfc_use_device(CPU);
    printf("%g\n", tfc_item(tfc_sum(tfc_full(FOUR, 2), TFC_ALL_AXES)));
    fflush(stdout);
    _exit(0);
  }
  wait(NULL);
  learn_from(x);
}

static void bad_index(void) {
  tfc_use_device(GPU(0));
  tfc_one_hot(tfc_arange(4), 3); /* index */
  tfc_synchronize();
  puts(tfc_error_message());
  tfc_error_clear();
  learn_from(tfc_full(FOUR, 1));
}

/* The double is told to fail in tanh. The program may or may not go on to find that out. */
static void fail_and_exit(void) {
  tfc_tanh(tfc_neg(bad_on(GPU(0))));
}

static void fail_and_read(void) {
  tfc_tensor *total = tfc_sum(tfc_tanh(tfc_neg(bad_on(GPU(0)))), TFC_ALL_AXES);
  tfc_synchronize();
  tfc_item(total);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } cases[] = {{"threads", cross_threads},
               {"crowd", crowd},
               {"ahead", run_ahead},
               {"exit", exit_at_once},
               {"fork", fork_with_work_queued},
               {"index", bad_index},
               {"fail-and-exit", fail_and_exit},
               {"fail-and-read", fail_and_read}};
  const char *name = argc > 1 ? argv[1] : "";
  if (!strcmp(name, "count"))
    printf("%d\n", tfc_device_count(TFC_DEVICE_CUDA));
  else if (!strcmp(name, "upload"))
    move(CPU, GPU(0));
  else if (!strcmp(name, "download"))
    move(GPU(0), CPU);
  else if (!strcmp(name, "across"))
    move(GPU(0), GPU(1));
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    if (!strcmp(name, cases[i].name))
      cases[i].run();
  fputs(tfc_error_message(), stderr);
  return tfc_error_status() != TFC_OK;
}
