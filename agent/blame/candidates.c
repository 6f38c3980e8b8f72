#include "agent/blame/candidates.h"

#include "agent/blame/findings.h"
#include "agent/helper.h"
#include "agent/life.h"
#include "agent/locks.h"
#include "agent/marks.h"
#include "agent/names.h"
#include "agent/trace/trace.h"
#include "common/base/memo.h"
#include "symbolize/capture.h"
#include "symbolize/jit.h"

#include <string.h>

#define MAX_CANDIDATES 256
#define MAX_PRINTED 3
#define FRAMES_UNDER_A_SCRIPT 6

static struct candidate {
  uint64_t key;
  struct tally_record tally;
} candidates[MAX_CANDIDATES];
static uint32_t candidate_count;

/* The first few are printed, as a program that diverges often ends in abort(). */
static uint64_t printed[MAX_PRINTED];
static uint32_t printed_count;

static const struct {
  enum value_class value;
  const char *fault, *explanation, *hint;
} kinds[] = {
    [AGENT_TRAP_INVALID] = {VALUE_NAN, "invalid-operation",
                            "an invalid operation, such as 0/0, Inf - Inf, 0 * Inf or sqrt(-1)",
                            "if an Inf came first, see the candidates before this one"},
    [AGENT_TRAP_DIVISION] = {VALUE_POS_INF, "divide-by-zero", "a division by 0, or log(0)",
                             "add a small eps, or skip the case in which the operand is 0"},
    [AGENT_TRAP_OVERFLOW] = {VALUE_POS_INF, "overflow", "a result too large for its type",
                             "lower the learning rate, clip the gradients, or scale the inputs"},
};

struct trap {
  enum agent_trap_kind kind;
  agent_site script;
  const void *addresses[AGENT_MAX_FRAMES];
  size_t count;
};

/* The stack leads through the signal's frame. Unwinding may stop short in code that has no tables.
 */
static void capture_trap(struct trap *trap, const void *after) {
  size_t count = capture_stack(trap->addresses, AGENT_MAX_FRAMES), start = 0;
  while (start < count && trap->addresses[start] != after)
    start++;
  trap->count = start < count ? count - start : 1;
  if (trap->script && trap->count > FRAMES_UNDER_A_SCRIPT)
    trap->count = FRAMES_UNDER_A_SCRIPT;
  if (start < count)
    memmove(trap->addresses, trap->addresses + start, trap->count * sizeof *trap->addresses);
  trap->addresses[0] = after;
}

static void describe_stack(struct stack *stack, const struct trap *trap, uint64_t key) {
  static struct stack script;
  struct agent_frame frames[AGENT_MAX_FRAMES];
  for (size_t i = 0; i < trap->count; i++)
    frames[i] = (struct agent_frame){.return_address = trap->addresses[i], .role = FRAME_USER};
  site_stack(agent_site_add(key, frames, trap->count), stack);
  for (uint32_t i = 0; i < stack->count; i++)
    if (!is_set(stack->frames[i].module))
      stack->frames[i] = (struct frame){.role = FRAME_SYSTEM};
  site_stack(trap->script, &script);
  for (uint32_t i = 0; i < script.count && stack->count < STACK_MAX_FRAMES; i++)
    stack->frames[stack->count++] = script.frames[i];
}

static void name_compiled_code(struct text *name, const struct stack *stack,
                               const struct trap *trap) {
  size_t caller = 1;
  while (caller < trap->count && caller < stack->count && !is_set(stack->frames[caller].module))
    caller++;
  if (caller == trap->count ||
      !jit_add_name(name, (const char *)trap->addresses[0] - 1, trap->addresses[caller]))
    text_add(name, "code compiled at run time");
}

/* An unrolled loop traps at many instructions of one line. */
static bool is_worth_printing(const struct finding *finding) {
  char place[512];
  struct text text = TEXT_OVER(place);
  text_add_place(&text, stack_source(&finding->stack), NULL);
  text_addf(&text, "%s%s", finding->op, finding->fault);
  uint64_t key = hash_bytes(place, text.length);
  for (uint32_t i = 0; i < printed_count; i++)
    if (printed[i] == key)
      return false;
  printed[printed_count++] = key;
  return true;
}

static void add_candidate(const struct trap *trap, uint64_t key) {
  static struct finding finding;
  static char name[256];
  const struct agent_running_op *op = agent_op_in_flight();
  struct text text = TEXT_OVER(name);
  memset(&finding, 0, sizeof finding);
  finding.cause = candidate_count;
  finding.origin = ORIGIN_TRAP;
  finding.phase = PHASE_FORWARD;
  finding.step = trace_totals->steps;
  finding.op_id = life_last_op_id();
  finding.time_ns = trace_now();
  finding.scope = op ? agent_text_of(op->name) : NULL;
  finding.kind = kinds[trap->kind].value;
  finding.fault = kinds[trap->kind].fault;
  finding.explanation = kinds[trap->kind].explanation;
  finding.hint = kinds[trap->kind].hint;
  finding.note = "a trap cannot tell whether the value did harm";
  finding.culprit = FINDING_NO_CULPRIT;
  describe_stack(&finding.stack, trap, key);
  if (!is_set(finding.stack.frames[0].module))
    name_compiled_code(&text, &finding.stack, trap);
  finding.op = name;
  trace_add_vital(RECORD_CANDIDATE, wire_finding, &finding);
  /* Each look at the lines takes a helper process, so the later ones wait for the report. */
  if (printed_count == MAX_PRINTED || candidate_count > 4 * MAX_PRINTED)
    return;
  helper_resolve(&finding);
  candidate_take_name(&finding);
  if (is_worth_printing(&finding))
    findings_print(&finding, false);
}

static void write_tally(struct candidate *candidate) {
  trace_add(STREAM_JOURNAL, RECORD_CANDIDATE_TALLY, wire_tally, &candidate->tally);
}

static uint64_t count_trap(const struct trap *trap) {
  uint64_t key = hash_bytes(trap->addresses, trap->count * sizeof *trap->addresses);
  key = hash_combine(key, (uint64_t)trap->script << 2 | trap->kind);
  struct candidate *candidate = candidates;
  while (candidate < candidates + candidate_count && candidate->key != key)
    candidate++;
  if (candidate == candidates + MAX_CANDIDATES) {
    agent_unwatched("traps beyond the first 256 places", "mend the first candidates");
    return UINT64_MAX;
  }
  if (candidate == candidates + candidate_count) {
    *candidate = (struct candidate){key, .tally.cause = ++candidate_count};
    add_candidate(trap, key);
  }
  uint64_t count = ++candidate->tally.count;
  candidate->tally.last_step = trace_totals->steps;
  if (!(count & (count - 1)))
    write_tally(candidate);
  return count;
}

uint64_t agent_trap(const struct agent_host *host, enum agent_trap_kind kind, const void *after,
                    agent_site script) {
  struct trap trap = {kind, script, {0}, 0};
  if (lock_any_held())
    return 0;
  guest_enter();
  life_start();
  marks_note_host_of_calls(host);
  capture_trap(&trap, after);
  lock_take(LOCK_BLAME);
  uint64_t count = count_trap(&trap);
  lock_drop(LOCK_BLAME);
  guest_leave();
  return count;
}

void agent_prepare_for_traps(void) {
  capture_prepare();
}

void candidates_flush(void) {
  for (uint32_t i = 0; i < candidate_count; i++)
    write_tally(&candidates[i]);
}

void candidates_forget(void) {
  candidate_count = printed_count = 0;
}
