#include "runtime/cpu/blas_threads.h"

#include "runtime/cpu/kernels.h"

#include <cblas.h>
#include <pthread.h>
#include <stdatomic.h>

#define LEAST_WORK_PER_SHARE (32 * 1024)

/* Only the pthread build of OpenBLAS has this. Its threads spin after each product, so a pool of
 * our own would have to fight them for the cores. */
__attribute__((weak, visibility("default"))) int gotoblas_pthread(int count, void *function,
                                                                  void *arguments, int stride);

/* At a fork OpenBLAS stops its workers, which hangs a product that another thread has under way. So
 * a fork first waits for those. Its handler was registered before ours, and so runs after it. */
static pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void close_gate(void) {
  pthread_rwlock_wrlock(&fork_gate);
}

static void open_gate(void) {
  pthread_rwlock_unlock(&fork_gate);
}

/* The child cannot unlock it: the owner and the waiters are the parent's threads. */
static void replace_gate(void) {
  fork_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

__attribute__((constructor)) static void guard_blas_across_fork(void) {
  pthread_atfork(close_gate, open_gate, replace_gate);
}

void blas_threads_enter(void) {
  pthread_rwlock_rdlock(&fork_gate);
}

void blas_threads_leave(void) {
  pthread_rwlock_unlock(&fork_gate);
}

int shares_for(int64_t items, int64_t work) {
  int64_t threads = gotoblas_pthread ? smaller(openblas_get_num_threads(), MAX_SHARES) : 1;
  int64_t count = smaller(smaller(threads, items), work / LEAST_WORK_PER_SHARE);
  return count > 1 ? (int)count : 1;
}

/* OpenBLAS synchronises its threads in a way that ThreadSanitizer cannot see, so atomics do it
 * again: storing `finished` publishes the job, and counting there publishes its results. */
typedef struct job {
  share_fn *run;
  const void *task;
  share part;
  _Atomic(atomic_int *) finished;
} job;

static void run_job(void *argument) {
  job *own = argument;
  atomic_int *finished = atomic_load(&own->finished);
  own->run(own->task, own->part);
  atomic_fetch_add(finished, 1);
}

void run_shares(int count, int64_t items, share_fn *run, const void *task) {
  if (count == 1) {
    run(task, (share){0, 0, items});
    return;
  }
  job jobs[MAX_SHARES];
  atomic_int finished = 0;
  for (int i = 0; i < count; i++) {
    jobs[i] = (job){run, task, .part = {i, items * i / count, items * (i + 1) / count}};
    atomic_store(&jobs[i].finished, &finished);
  }
  blas_threads_enter();
  gotoblas_pthread(count, (void *)run_job, jobs, sizeof *jobs);
  blas_threads_leave();
  while (atomic_load(&finished) < count)
    continue;
}

typedef struct observer_task {
  void (*run)(void *task, int index, int count);
  void *task;
  int count;
} observer_task;

static void run_for_observer(const void *task, share part) {
  const observer_task *observer = task;
  observer->run(observer->task, part.index, observer->count);
}

void tfc_on_each_thread(void (*run)(void *task, int index, int count), void *task) {
  int count = shares_for(MAX_SHARES, INT64_MAX);
  run_shares(count, count, run_for_observer, &(observer_task){run, task, count});
}
