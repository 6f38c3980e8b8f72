/* Hosts that are hard to be a guest in. The first argument picks one; the second is a count. */
#include "common/base/kinds.h"
#include "report/base/remove_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tfc.h>
#include <unistd.h>

static long count;

static tfc_tensor *faulty(tfc_tensor *zero, int fault) {
  /* Each is a line of its own, and so a finding of its own. */
  switch (fault) {
  case 1:
    return tfc_log(zero); /* first fault */
  case 2:
    return tfc_rsqrt(zero);
  case 3:
    return tfc_reciprocal(zero);
  case 4:
    return tfc_div(zero, zero);
  default:
    return zero;
  }
}

/* Has a harmless birth too, so that the slow path runs in each step. */
static void step(int fault) {
  static _Thread_local unsigned steps;
  tfc_pool_begin();
  tfc_tensor *w = tfc_parameter("w", tfc_full(TFC_SHAPE(4), 1.0 / ++steps));
  tfc_tensor *zero = tfc_zeros(TFC_SHAPE(4));
  tfc_tensor *kept = tfc_exp(tfc_log(zero));
  tfc_backward(tfc_sum(tfc_mul(tfc_add(faulty(zero, fault), kept), w), 0));
  tfc_release(w);
  tfc_pool_end();
  tfc_mark_step();
}

static void steps(long total, int fault) {
  for (long i = 0; i < total; i++)
    step(i == total / 2 ? fault : 0);
}

static void long_run(void) {
  steps(count, 1);
  puts("done");
}

static void endless(void) {
  for (long i = 0;; i++) {
    step(i % 500 == 250 && i < 2000 ? (int)(1 + i / 500) : 0);
    if (i % 100 == 0)
      dprintf(STDOUT_FILENO, "%ld\n", i + 1);
  }
}

static void *train_on_thread(void *unused) {
  steps(count, 1);
  return unused;
}

static void threads(void) {
  pthread_t workers[40];
  for (int round = 0; round < 2; round++) {
    for (size_t i = 0; i < ARRAY_LENGTH(workers); i++)
      pthread_create(&workers[i], NULL, train_on_thread, NULL);
    for (size_t i = 0; i < ARRAY_LENGTH(workers); i++)
      pthread_join(workers[i], NULL);
  }
}

static void *train_for_ever(void *unused) {
  for (;;)
    step(0);
  return unused;
}

static void start_busy_threads(void) {
  pthread_t worker;
  for (int i = 0; i < 3; i++)
    pthread_create(&worker, NULL, train_for_ever, NULL);
}

/* The threads are still in the agent at each fork, and at the end. */
static void forks(void) {
  step(0);
  start_busy_threads();
  for (long i = 0; i < count; i++) {
    int status = -1;
    if (!fork()) {
      alarm(60);
      steps(4, i == 1);
      _exit(0);
    }
    wait(&status);
    dprintf(STDOUT_FILENO, "%d\n", status);
  }
  _exit(0);
}

static void exits_at_once(void) {
  steps(4, 1);
  _exit(7);
}

static void execs(void) {
  steps(4, 1);
  execlp("tfc-no-such-program", "x", (char *)NULL);
  steps(4, 0);
  execlp("echo", "echo", "replaced", "by", "echo", (char *)NULL);
}

static void dies_after_failed_exec(void) {
  steps(4, 0);
  execl("/no/such/program", "x", (char *)NULL);
  raise(SIGKILL);
}

static void ends_with_last_thread(void) {
  pthread_t worker;
  step(0);
  pthread_create(&worker, NULL, train_on_thread, NULL);
  pthread_exit(NULL);
}

static void reuses_descriptors(void) {
  step(0);
  for (int fd = 3; fd < 256; fd++)
    close(fd);
  for (int i = 0; i < 8; i++)
    printf("%d\n", open("own-file", O_WRONLY | O_CREAT, 0600));
  if (chdir("/"))
    abort();
  steps(count, 1);
  printf("%d\n", dup(1));
}

static void counts_descriptors(void) {
  steps(4, 1);
  for (int fd = 0; fd < 1024; fd++)
    if (fcntl(fd, F_GETFD) >= 0)
      printf("%d\n", fd);
}

/* Its data files then take the numbers 0 to 2. With a count, stdin stays, as under Python. */
static void closes_every_descriptor(void) {
  step(0);
  for (int fd = count ? 1 : 0; fd < 256; fd++)
    close(fd);
  for (int i = 0; i < 3; i++)
    open("own-file", O_WRONLY | O_CREAT | (count ? O_CLOEXEC : 0), 0600);
  steps(3000, 1);
}

static void redirects_stderr(void) {
  if (!freopen("/dev/null", "r", stdin) || !freopen("log", "w", stderr))
    abort();
  steps(4, 1);
}

static void *train_and_exit(void *unused) {
  (void)unused;
  steps(4, 1);
  puts("leaving");
  exit(5);
}

static void exits_from_a_thread(void) {
  pthread_t worker;
  pthread_create(&worker, NULL, train_and_exit, NULL);
  train_for_ever(NULL);
}

static atomic_int child_signals;

static void count_child_signal(int number) {
  (void)number;
  child_signals++;
}

static void watches_children(void) {
  signal(SIGCHLD, count ? SIG_IGN : count_child_signal);
  steps(4, 1);
  int waited = waitpid(-1, NULL, WNOHANG | __WALL), error = errno;
  printf("signals %d, wait %d (%s)\n", child_signals, waited, strerror(error));
}

static void loses_its_folder(void) {
  const char *folder = getenv("TFC_DIR");
  steps(10, 0);
  if (!folder || !remove_tree(folder))
    abort();
  long_run();
}

static void own_handler(int number) {
  (void)!write(STDERR_FILENO, "the host's handler\n", 19);
  signal(number, SIG_DFL);
  raise(number);
}

static void crashes_in_op(void) {
  struct sigaction seen;
  sigaction(SIGSEGV, count ? &(struct sigaction){.sa_handler = own_handler} : NULL, &seen);
  dprintf(STDOUT_FILENO, "the handler was %s\n",
          seen.sa_handler == SIG_DFL ? "the default" : "set");
  steps(3, 0);
  void *forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  tfc_import(forbidden, TFC_FLOAT32, TFC_SHAPE(64)); /* crashes here */
}

static void aborts(void) {
  steps(3, 0);
  abort(); /* aborts here */
}

__attribute__((noinline)) static long recurse(long depth) {
  volatile char frame[512] = {0};
  return depth == count - 1 ? 0 : recurse(depth + 1) + frame[0];
}

static void overflows_stack(void) {
  steps(3, 0);
  printf("%ld\n", recurse(count));
}

/* clang-format off */
#define HOST(name) {#name, name}
/* clang-format on */
static const struct {
  const char *name;
  void (*run)(void);
} hosts[] = {HOST(long_run),
             HOST(endless),
             HOST(threads),
             HOST(forks),
             HOST(exits_at_once),
             HOST(execs),
             HOST(dies_after_failed_exec),
             HOST(ends_with_last_thread),
             HOST(reuses_descriptors),
             HOST(counts_descriptors),
             HOST(closes_every_descriptor),
             HOST(redirects_stderr),
             HOST(exits_from_a_thread),
             HOST(watches_children),
             HOST(loses_its_folder),
             HOST(crashes_in_op),
             HOST(aborts),
             HOST(overflows_stack)};

int main(int argc, char **argv) {
  count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
  for (size_t i = 0; argc > 1 && i < ARRAY_LENGTH(hosts); i++) {
    if (!strcmp(argv[1], hosts[i].name)) {
      hosts[i].run();
      return tfc_error_status();
    }
  }
  return 2;
}
