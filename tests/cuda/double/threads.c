/* Each CUDA thread is a fiber. A warp runs as far as it can before the next starts, and every other
 * launch takes warps and blocks backwards, which shows up a missing barrier. */
#include "tests/cuda/double/threads.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#define WARP 32
#define STACK_BYTES (64 << 10)

/* For the compiler's own jumps: libc's and the sanitizers' object to a change of stack. */
typedef void *jump_target[5];

enum state { READY, AT_BARRIER, AT_SHUFFLE, ENDED };

static struct fiber {
  jump_target place;
  bool has_stack;
  enum state state;
  uint64_t offered, received;
  unsigned distance;
} fibers[SIMT_MAX_THREADS], *running;

static jump_target scheduler;
static struct {
  void *kernel;
  const void *argument;
  size_t bytes;
  bool is_backwards;
} launch;

struct simt_place simt_place;

void simt_fail(const char *what) {
  fprintf(stderr, "cuda double: %s\n", what);
  abort();
}

/* The calling convention passes any large struct in memory, so one that is too large serves. */
#define CALL_IF_FITS(size)                                                                         \
  struct sized_##size {                                                                            \
    char bytes[size];                                                                              \
  };                                                                                               \
  if (launch.bytes <= (size)) {                                                                    \
    ((void (*)(struct sized_##size))launch.kernel)(*(const struct sized_##size *)launch.argument); \
    return;                                                                                        \
  }

static void call_kernel(void) {
  if (!launch.bytes) {
    const uint64_t *word = launch.argument;
    ((void (*)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t))launch.kernel)(
        word[0], word[1], word[2], word[3], word[4], word[5]);
    return;
  }
  CALL_IF_FITS(256)
  CALL_IF_FITS(512)
  CALL_IF_FITS(4096)
}

__attribute__((noinline)) static void jump_to(jump_target target) {
  __builtin_longjmp(target, 1);
}

static void suspend(enum state why) {
  if (!running)
    simt_fail("a barrier or shuffle that the block's first thread never reached");
  running->state = why;
  if (!__builtin_setjmp(running->place))
    jump_to(scheduler);
}

static void fiber_main(void) {
  for (;; suspend(ENDED))
    call_kernel();
}

static void enter(struct fiber *fiber) {
  static ucontext_t start;
  if (fiber->has_stack)
    jump_to(fiber->place);
  fiber->has_stack = true;
  getcontext(&start);
  start.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
  makecontext(&start, fiber_main, 0);
  setcontext(&start);
}

static void resume(unsigned thread) {
  running = &fibers[thread];
  simt_place.thread.x = thread;
  if (!__builtin_setjmp(scheduler))
    enter(running);
  running = NULL;
}

void simt_barrier(void) {
  suspend(AT_BARRIER);
}

uint64_t simt_shuffle_down(uint64_t value, unsigned distance) {
  if (running) {
    running->offered = value;
    running->distance = distance;
  }
  suspend(AT_SHUFFLE);
  return running->received;
}

static unsigned count_in(enum state state, unsigned first, unsigned end) {
  unsigned count = 0;
  for (unsigned thread = first; thread < end; thread++)
    count += fibers[thread].state == state;
  return count;
}

static void run_warp(unsigned first, unsigned end) {
  for (;;) {
    for (unsigned thread = first; thread < end; thread++)
      if (fibers[thread].state == READY)
        resume(thread);
    unsigned shuffling = count_in(AT_SHUFFLE, first, end);
    if (!shuffling)
      return;
    if (shuffling != WARP)
      simt_fail("a shuffle that part of the warp never reached");
    for (unsigned thread = first; thread < end; thread++) {
      unsigned source = thread + fibers[thread].distance;
      fibers[thread].received = fibers[source < end ? source : thread].offered;
      fibers[thread].state = READY;
    }
  }
}

static void run_block(unsigned threads) {
  fibers[0].state = READY;
  resume(0);
  /* A kernel whose threads never meet needs no more fibers. */
  if (fibers[0].state == ENDED) {
    for (simt_place.thread.x = 1; simt_place.thread.x < threads; simt_place.thread.x++)
      call_kernel();
    return;
  }
  for (unsigned thread = 1; thread < threads; thread++)
    fibers[thread].state = READY;
  for (unsigned warps = (threads + WARP - 1) / WARP;;) {
    for (unsigned turn = 0; turn < warps; turn++) {
      unsigned first = WARP * (launch.is_backwards ? warps - 1 - turn : turn);
      run_warp(first, first + WARP < threads ? first + WARP : threads);
    }
    unsigned waiting = count_in(AT_BARRIER, 0, threads);
    if (!waiting)
      return;
    if (waiting != threads)
      simt_fail("a barrier that part of the block never reached");
    for (unsigned thread = 0; thread < threads; thread++)
      fibers[thread].state = READY;
  }
}

void simt_run(void *kernel, const void *argument, size_t argument_bytes, unsigned blocks,
              unsigned threads) {
  launch.kernel = kernel;
  launch.argument = argument;
  launch.bytes = argument_bytes;
  launch.is_backwards = !launch.is_backwards;
  simt_place.blocks.x = blocks;
  simt_place.threads.x = threads;
  for (unsigned turn = 0; turn < blocks; turn++) {
    simt_place.block.x = launch.is_backwards ? blocks - 1 - turn : turn;
    run_block(threads);
  }
}
