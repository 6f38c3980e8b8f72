#include "agent/base/locks.h"

#include "agent/api/device.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>

/* <fenv.h> would need libm, which the agent does not link. */
struct float_state {
  uint64_t control, status;
};

#if defined(__x86_64__)
#include <xmmintrin.h>
#define MXCSR_DEFAULT 0x1f80

static struct float_state float_state_hold(void) {
  struct float_state state = {.control = _mm_getcsr()};
  _mm_setcsr(MXCSR_DEFAULT);
  return state;
}

static void float_state_restore(struct float_state state) {
  _mm_setcsr(state.control);
}
#elif defined(__aarch64__)
static struct float_state float_state_hold(void) {
  struct float_state state;
  __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr\n msr fpcr, xzr"
                   : "=r"(state.control), "=r"(state.status)::"memory");
  return state;
}

static void float_state_restore(struct float_state state) {
  __asm__ volatile("msr fpcr, %0\n msr fpsr, %1" ::"r"(state.control), "r"(state.status)
                   : "memory");
}
#else
#error "The agent supports x86-64 and aarch64."
#endif

static pthread_mutex_t mutexes[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};
static bool held_at_fork[LOCK_COUNT];

static AGENT_THREAD_LOCAL struct {
  int depth, saved_errno, cancel_state;
  unsigned held; /* a bit for each lock */
  struct float_state float_state;
} guest;

void guest_enter(void) {
  if (guest.depth++)
    return;
  guest.saved_errno = errno;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guest.cancel_state);
  guest.float_state = float_state_hold();
}

void guest_leave(void) {
  if (guest.depth == 1) {
    float_state_restore(guest.float_state);
    pthread_setcancelstate(guest.cancel_state, NULL);
    errno = guest.saved_errno;
  }
  guest.depth--;
}

static bool finish_taking(enum lock lock, int error) {
  if (error)
    guest_leave();
  else
    guest.held |= 1U << lock;
  return !error;
}

void lock_take(enum lock lock) {
  guest_enter();
  pthread_mutex_lock(&mutexes[lock]);
  guest.held |= 1U << lock;
}

bool lock_take_within(enum lock lock, int seconds) {
  guest_enter();
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += seconds;
  return finish_taking(lock, pthread_mutex_timedlock(&mutexes[lock], &deadline));
}

bool lock_try(enum lock lock) {
  guest_enter();
  return finish_taking(lock, pthread_mutex_trylock(&mutexes[lock]));
}

void lock_drop(enum lock lock) {
  guest.held &= ~(1U << lock);
  pthread_mutex_unlock(&mutexes[lock]);
  guest_leave();
}

bool lock_is_held(enum lock lock) {
  return guest.held >> lock & 1;
}

bool lock_any_held(void) {
  return guest.depth > 0;
}

bool agent_is_at_work(void) {
  return lock_any_held();
}

void locks_reset_after_fork(void) {
  for (int lock = 0; lock < LOCK_COUNT; lock++) {
    held_at_fork[lock] = pthread_mutex_trylock(&mutexes[lock]);
    if (held_at_fork[lock])
      pthread_mutex_init(&mutexes[lock], NULL);
    else
      pthread_mutex_unlock(&mutexes[lock]);
  }
}

bool lock_was_held_at_fork(enum lock lock) {
  return held_at_fork[lock];
}
