/* Floating-point faults in a program with no op, under the circumstance that its argument names. */
#include <cblas.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile float zero = 0, large = 1e30F, not_a_number = NAN, kept;

static void make_faults(void) {
  printf("%g\n", large * large); /* overflows */
  printf("%g\n", logf(zero));    /* takes a log */
  printf("%g\n", zero / zero);   /* is invalid */
  printf("%d %d %x\n", not_a_number < zero, (int)not_a_number, fetestexcept(FE_ALL_EXCEPT));
}

static void *block_all_and_fault(void *unused) {
  sigset_t mask;
  sigfillset(&mask);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  make_faults();
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  printf("blocked: %d\n", sigismember(&mask, SIGFPE));
  return unused;
}

static void on_signal(int number) {
  if (write(STDOUT_FILENO, "handled\n", 8) && number == SIGFPE)
    _exit(7);
}

static void use_own_handlers(void) {
  signal(SIGFPE, on_signal);
  signal(SIGTRAP, on_signal);
  make_faults();
  raise(SIGTRAP);
  printf("%d\n", getpid() / (int)zero);
}

/* Only the last element overflows, which a worker computes. */
static void multiply_on_threads(void) {
  enum { SIDE = 512 };
  static float a[SIDE * SIDE], c[SIDE * SIDE];
  a[SIDE * SIDE - 1] = large;
  cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, SIDE, SIDE, SIDE, 1, a, SIDE, a, SIDE, 0,
              c, SIDE);
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  pthread_t thread;
  setvbuf(stdout, NULL, _IONBF, 0);
  if (!strcmp(mode, "blocked")) {
    pthread_create(&thread, NULL, block_all_and_fault, NULL);
    pthread_join(thread, NULL);
  } else if (!strcmp(mode, "handlers")) {
    use_own_handlers();
  } else if (!strcmp(mode, "own-traps")) {
    signal(SIGFPE, on_signal);
    feenableexcept(FE_INVALID);
    make_faults();
  } else if (!strcmp(mode, "fork") && fork()) {
    wait(NULL);
  } else if (!strcmp(mode, "workers")) {
    multiply_on_threads();
  } else if (!strcmp(mode, "hot")) {
    for (int i = 0; i < 20000000; i++)
      kept = large * large; /* is hot */
    for (int i = 0; i < 200000000; i++)
      kept = zero;
    make_faults();
  } else {
    make_faults();
  }
  return 0;
}
