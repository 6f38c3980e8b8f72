#include "agent/explain/candidates.h"

#include "agent/api/device.h"
#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/names.h"
#include "agent/base/recording.h"
#include "agent/explain/findings.h"
#include "agent/explain/helper.h"
#include "agent/trace/clock.h"
#include "common/base/memo.h"
#include "symbolize/capture.h"
#include "symbolize/jit.h"

#include <string.h>

#define MAX_CANDIDATES 256
#define MAX_PRINTED 3
#define FRAMES_UNDER_A_SCRIPT 6

/* Guarded by LOCK_FINDINGS. */
static struct tally_record candidates[MAX_CANDIDATES];
static struct memo candidate_ids;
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
  finding.step = process_totals->steps;
  finding.op_id = last_op_id();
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
  journal_add_vital(RECORD_CANDIDATE, wire_finding, &finding);
  /* Each look at the lines takes a helper process, so the later ones wait for the report. */
  if (printed_count == MAX_PRINTED || candidate_count > 4 * MAX_PRINTED)
    return;
  helper_resolve(&finding);
  candidate_take_name(&finding);
  if (is_worth_printing(&finding))
    findings_print(&finding, false);
}

static void write_tally(struct tally_record *tally) {
  journal_add(RECORD_CANDIDATE_TALLY, wire_tally, tally);
}

static uint64_t count_trap(const struct trap *trap) {
  uint64_t key = hash_bytes(trap->addresses, trap->count * sizeof *trap->addresses);
  key = hash_combine(key, (uint64_t)trap->script << 2 | trap->kind);
  uint32_t id = memo_find(&candidate_ids, key);
  if (!id && candidate_count == MAX_CANDIDATES) {
    agent_unwatched("traps beyond the first 256 places", "mend the first candidates");
    return UINT64_MAX;
  }
  if (!id) {
    memo_put(&candidate_ids, key, id = ++candidate_count);
    candidates[id - 1] = (struct tally_record){.cause = id};
    add_candidate(trap, key);
  }
  struct tally_record *tally = &candidates[id - 1];
  uint64_t count = ++tally->count;
  tally->last_step = process_totals->steps;
  if (!(count & (count - 1)))
    write_tally(tally);
  return count;
}

uint64_t candidates_count(enum agent_trap_kind kind, const void *after, agent_site script) {
  struct trap trap = {kind, script, {0}, 0};
  capture_trap(&trap, after);
  lock_take(LOCK_FINDINGS);
  uint64_t count = count_trap(&trap);
  lock_drop(LOCK_FINDINGS);
  return count;
}

static void reset(enum reset_cause cause) {
  (void)cause;
  memo_clear(&candidate_ids);
  candidate_count = printed_count = 0;
}

static void end(void) {
  if (memo_is_empty(&candidate_ids) || !lock_take_within(LOCK_FINDINGS, 30))
    return;
  for (uint32_t i = 0; i < candidate_count; i++)
    write_tally(&candidates[i]);
  lock_drop(LOCK_FINDINGS);
}

AGENT_PART(PART_FINDINGS, .reset = reset, .end = end);
