#include "agent/process/crash.h"

#include "agent/base/lifecycle.h"
#include "agent/base/names.h"
#include "agent/base/recording.h"
#include "agent/explain/helper.h"
#include "agent/process/signals.h"
#include "agent/trace/trace.h"
#include "common/base/log.h"
#include "symbolize/capture.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define ALTERNATE_STACK_BYTES (128 << 10)
#define MAX_FRAMES 48
/* A host may handle faults as a matter of course, and carry on. */
#define MAX_REPORTS 3

static const struct {
  int number;
  const char *name;
} fatal_signals[] = {{SIGSEGV, "SIGSEGV"},
                     {SIGBUS, "SIGBUS"},
                     {SIGFPE, "SIGFPE"},
                     {SIGILL, "SIGILL"},
                     {SIGABRT, "SIGABRT"}};

static pthread_key_t stack_key;
static bool installed;

/* A finding is the form in which the helper takes frames: the op's site travels as its path. */
static struct {
  struct finding finding;
  struct helper_buffers buffers;
  char modules[MAX_FRAMES][512], build_ids[MAX_FRAMES][72];
  char text[FINDING_MAX_TEXT];
} report;

static const void *faulting_address(const ucontext_t *context) {
#if defined(__x86_64__)
  return (const void *)context->uc_mcontext.gregs[REG_RIP];
#else
  return (const void *)context->uc_mcontext.pc;
#endif
}

static void set_module(size_t index, const struct module_address *place, void *unused) {
  (void)unused;
  COPY_STRING(report.modules[index], place->path);
  COPY_STRING(report.build_ids[index], place->build_id);
  report.finding.stack.frames[index] =
      (struct frame){.module = report.modules[index],
                     .build_id = report.build_ids[index],
                     .offset = place->offset,
                     .role = place->is_system ? FRAME_SYSTEM : FRAME_USER};
}

static void capture_from(const void *fault) {
  const void *addresses[MAX_FRAMES];
  size_t count = capture_stack(addresses, MAX_FRAMES), start = 0;
  while (start < count && addresses[start] != fault)
    start++;
  if (start == count) {
    addresses[start = 0] = fault;
    count = 1;
  }
  /* All but the first are return addresses, which may be on the line after their call. */
  for (size_t i = start + 1; i < count; i++)
    addresses[i] = (const char *)addresses[i] - 1;
  report.finding.stack.count = count - start;
  capture_modules(addresses + start, count - start, set_module, NULL);
}

static void print_report(const char *signal_name, const ucontext_t *context) {
  const struct live_slot *live = trace_own_slot ? trace_own_slot->live : NULL;
  agent_name op = live ? live->in_flight.name : 0;
  struct finding *finding = &report.finding;
  memset(finding, 0, sizeof *finding);
  finding->hop_count = 1;
  finding->path[0].source = site_source(op ? live->in_flight.site : 0);
  capture_from(faulting_address(context));
  helper_resolve_in(finding, &report.buffers);

  struct text text = TEXT_OVER(report.text);
  text_addf(&text, "tfc: crashed with %s at step %" PRIu64, signal_name,
            (uint64_t)process_totals->steps);
  if (op) {
    text_add(&text, " in the op ");
    text_add_escaped(&text, agent_text_of(op));
    text_add(&text, "\n  --> ");
    text_add_frame(&text, &finding->path[0].source, recording.directory);
  } else {
    text_add(&text, ", with no op in flight on this thread");
  }
  for (uint32_t i = 0; i < finding->stack.count; i++) {
    text_addf(&text, "\n  #%-2" PRIu32 " ", i);
    text_add_frame(&text, &finding->stack.frames[i], recording.directory);
    text_add(&text, finding->stack.frames[i].inlined ? " (inlined)" : "");
  }
  text_add(&text, "\n");
  log_write(report.text, text.length);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
  static atomic_int reports;
  static atomic_bool reporting;
  static const void *_Atomic last_fault;
  int saved_errno = errno;
  /* A handler of the host's often ends by raising the signal again. */
  bool is_echo = reports > 0 && (info->si_code <= 0 || last_fault == faulting_address(context));
  if (!is_echo && !atomic_exchange(&reporting, true)) {
    last_fault = faulting_address(context);
    for (size_t i = 0; i < ARRAY_LENGTH(fatal_signals); i++)
      if (fatal_signals[i].number == number && reports++ < MAX_REPORTS)
        print_report(fatal_signals[i].name, context);
    reporting = false;
  }
  /* The default action would end the process in the middle of another thread's report. */
  for (int waited = 0; reporting && waited < 2000; waited++)
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
  lifecycle_mark_ending(ENDING_CRASH, number);
  errno = saved_errno;
  if (signals_pass_to_host(number, info, context))
    lifecycle_mark_ending(ENDING_NONE, 0);
}

static void release_stack(void *memory) {
  stack_t current;
  if (!sigaltstack(NULL, &current) && current.ss_sp == memory)
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
  munmap(memory, ALTERNATE_STACK_BYTES);
}

/* Gives the calling thread a stack on which to report a stack overflow. */
static void prepare_thread(void) {
  int saved_errno = errno;
  stack_t stack;
  if (installed && !sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE) {
    stack = (stack_t){.ss_size = ALTERNATE_STACK_BYTES};
    stack.ss_sp =
        mmap(NULL, stack.ss_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack.ss_sp != MAP_FAILED) {
      sigaltstack(&stack, NULL);
      pthread_setspecific(stack_key, stack.ss_sp);
    }
  }
  errno = saved_errno;
}

void crash_install(void) {
  if (pthread_key_create(&stack_key, release_stack))
    return;
  installed = true;
  capture_prepare();
  prepare_thread();
  for (size_t i = 0; i < ARRAY_LENGTH(fatal_signals); i++)
    signals_go_first(fatal_signals[i].number, on_fatal_signal);
}

AGENT_PART(PART_PROCESS, .thread_starts = prepare_thread);
