/* TFC_TRAP=1. The processor raises SIGFPE before an instruction overflows, divides by 0 or makes a
 * NaN. The handler masks the traps and lets that one instruction run, so its result is the usual
 * one. The single step ends in SIGTRAP, which reads what happened and arms the traps again. */
#include "agent/api/device.h"
#include "agent/api/process.h"
#include "common/base/system.h"
#include "common/settings/options.h"
#include "hooks/fptrap/go.h"
#include "hooks/fptrap/masks.h"
#include "hooks/fptrap/opcodes.h"
#include "hooks/kit/sites.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

/* In MXCSR, and as masks in the x87's control word. */
enum { INVALID = 1, DIVISION = 4, OVERFLOW = 8, WATCHED = INVALID | DIVISION | OVERFLOW };
#define MASKS_OF(flags) ((flags) << 7)
#define SIMD_EXCEPTION 19
#define SINGLE_STEP 0x100

/* A trap costs about 15 us, so a thread that keeps meeting a known place takes only so many in
 * each tick of its own CPU time. */
#define HOT_COUNT 100
#define HOT_TRAPS_PER_TICK 10
#define TICK_NS 10000000

static const struct agent_host host = {"fptrap", .is_library = true};
static const char arming; /* its address marks the hook's own signals */
static pthread_key_t timer_key;
static atomic_bool is_off;

static AGENT_THREAD_LOCAL struct {
  bool is_stepping, makes_values, has_timer;
  unsigned earlier_flags, hot_traps;
  int timer;
} own;

static void delete_timer(void *unused) {
  (void)unused;
  if (own.has_timer)
    syscall(SYS_timer_delete, own.timer);
  own.has_timer = false;
}

/* It goes on ticking, as the host may put back a control word that it saved while masked. */
static bool start_timer(void) {
  struct sigevent event = {.sigev_value.sival_ptr = (void *)&arming,
                           .sigev_signo = SIGFPE,
                           .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
  if (own.has_timer || syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &own.timer))
    return own.has_timer;
  syscall(SYS_timer_settime, own.timer, 0, &(struct itimerspec){{0, TICK_NS}, {0, TICK_NS}}, NULL);
  pthread_setspecific(timer_key, &arming);
  return own.has_timer = true;
}

static bool can_arm(const ucontext_t *context) {
  return !own.is_stepping && !agent_is_at_work() && !sigismember(&context->uc_sigmask, SIGTRAP);
}

static bool on_exception(siginfo_t *info, void *raw_context) {
  ucontext_t *context = raw_context;
  fpregset_t unit = context->uc_mcontext.fpregs;
  if ((info->si_code == SI_TIMER || info->si_code == SI_QUEUE) && info->si_ptr == &arming) {
    if (is_off) {
      unit->mxcsr |= MASKS_OF(WATCHED);
    } else if (can_arm(context)) {
      unit->mxcsr &= ~MASKS_OF(WATCHED);
      own.hot_traps = 0;
    }
    return true;
  }
  /* A host that wants traps unmasks the x87's as well, which this hook leaves alone. A second
   * signal from one instruction is for a kind that is not watched. */
  if (info->si_code <= 0 || context->uc_mcontext.gregs[REG_TRAPNO] != SIMD_EXCEPTION ||
      unit->mxcsr & ~unit->cwd & WATCHED || !(~unit->mxcsr & MASKS_OF(WATCHED))) {
    if (own.is_stepping && info->si_code > 0) {
      context->uc_mcontext.gregs[REG_EFL] &= ~SINGLE_STEP;
      own.is_stepping = false;
    }
    return false;
  }
  unit->mxcsr |= MASKS_OF(WATCHED);
  if (is_off || sigismember(&context->uc_sigmask, SIGTRAP))
    return true;
  /* Flags are sticky, so only a clean slate shows which this instruction sets. */
  own.earlier_flags = unit->mxcsr & WATCHED;
  unit->mxcsr &= ~WATCHED;
  own.makes_values = opcode_makes_values((const uint8_t *)context->uc_mcontext.gregs[REG_RIP]);
  own.is_stepping = true;
  context->uc_mcontext.gregs[REG_EFL] |= SINGLE_STEP;
  return true;
}

/* Returns whether the thread should rest until its next tick. */
static bool report(unsigned flags, const void *after) {
  bool is_hot = true;
  if (own.makes_values && flags)
    is_hot = agent_trap(&host,
                        flags & OVERFLOW   ? AGENT_TRAP_OVERFLOW
                        : flags & DIVISION ? AGENT_TRAP_DIVISION
                                           : AGENT_TRAP_INVALID,
                        after, python_site()) > HOT_COUNT;
  if (!is_hot || ++own.hot_traps <= (own.has_timer ? HOT_TRAPS_PER_TICK : HOT_COUNT))
    return false;
  if (!start_timer())
    agent_unwatched("later traps on a thread that has no timer", "raise `ulimit -i`");
  else if (!agent_is_at_work())
    agent_unwatched("some traps near a place that traps all the time",
                    "a thread rests from them for 10 ms at a time, so a rare one may be missed");
  return true;
}

static bool on_step(siginfo_t *info, void *raw_context) {
  ucontext_t *context = raw_context;
  fpregset_t unit = context->uc_mcontext.fpregs;
  if (!own.is_stepping || info->si_code != TRAP_TRACE)
    return false;
  int saved_errno = errno;
  context->uc_mcontext.gregs[REG_EFL] &= ~SINGLE_STEP;
  if (!report(unit->mxcsr & WATCHED, (const void *)context->uc_mcontext.gregs[REG_RIP]))
    unit->mxcsr &= ~MASKS_OF(WATCHED);
  unit->mxcsr |= own.earlier_flags;
  own.is_stepping = false;
  errno = saved_errno;
  return true;
}

/* Arms them, or disarms them. New threads inherit the traps, but OpenBLAS starts its own before the
 * agent is loaded. */
static void tell_other_threads(void) {
  DIR *threads = opendir("/proc/self/task");
  siginfo_t info = {.si_signo = SIGFPE, .si_code = SI_QUEUE};
  info.si_ptr = (void *)&arming;
  for (const struct dirent *entry; threads && (entry = readdir(threads));) {
    long thread = strtol(entry->d_name, NULL, 10);
    if (thread && thread != syscall(SYS_gettid))
      syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, SIGFPE, &info);
  }
  if (threads)
    closedir(threads);
}

static void after_fork_in_child(void) {
  if (own.has_timer)
    _mm_setcsr(_mm_getcsr() & ~MASKS_OF(WATCHED));
  memset(&own, 0, sizeof own);
}

static bool is_being_debugged(void) {
  char status[4096];
  return read_text_file("/proc/self/status", status, sizeof status) > 0 &&
         strstr(status, "TracerPid:") && !strstr(status, "TracerPid:\t0");
}

static bool refuses_go(void) {
  if (!go_is_loaded())
    return false;
  agent_blind("floating-point traps", "Go runs code on stacks that are too small for them");
  return true;
}

/* A library in Go sets its signal handlers before it starts any thread. */
static void disarm_for_go(void) {
  if (is_off || agent_is_at_work() || !go_is_loaded() || atomic_exchange(&is_off, true))
    return;
  _mm_setcsr(_mm_getcsr() | MASKS_OF(WATCHED));
  tell_other_threads();
  refuses_go();
}

static void arm(void) {
  static struct agent_callback on_sigaction = {.run = disarm_for_go};
  if (refuses_go())
    return;
  if (is_being_debugged() || pthread_key_create(&timer_key, delete_timer)) {
    agent_unwatched("floating-point traps", "run without a debugger, which takes their signals");
    return;
  }
  agent_prepare_for_traps();
  agent_filter_signal(SIGFPE, on_exception);
  agent_filter_signal(SIGTRAP, on_step);
  masks_keep_open();
  agent_on_sigaction(&on_sigaction);
  pthread_atfork(NULL, NULL, after_fork_in_child);
  tell_other_threads();
  _mm_setcsr(_mm_getcsr() & ~MASKS_OF(WATCHED));
}
#else
static void arm(void) {
  agent_unwatched("floating-point traps", "they need x86-64");
}
#endif

__attribute__((constructor)) static void start(void) {
  int saved_errno = errno;
  if (options_get()->trap && options_get()->check_numerics != CHECK_OFF && agent_is_preloaded())
    arm();
  errno = saved_errno;
}
