/* OpenBLAS's threads: sharing work among them, and keeping them safe across a fork. */
#ifndef RUNTIME_CPU_BLAS_THREADS_H
#define RUNTIME_CPU_BLAS_THREADS_H

#include <stdint.h>

#define MAX_SHARES 64

/* Round each use of the threads. */
void blas_threads_enter(void);
void blas_threads_leave(void);

/* One thread's part of the items, from `first` up to `end`. */
typedef struct share {
  int index;
  int64_t first, end;
} share;

/* It must not call BLAS, which would wait for the thread that it runs on. */
typedef void share_fn(const void *task, share part);

/* How many ways to split `items` that cost about as much as `work` additions in all. */
int shares_for(int64_t items, int64_t work);
void run_shares(int count, int64_t items, share_fn *run, const void *task);

#endif
