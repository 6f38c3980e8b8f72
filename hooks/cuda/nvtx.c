/* TFC_NVTX=1 marks ops and steps as NVTX ranges. With no tool attached, those do nothing. */
#include "agent/api/device.h"
#include "common/settings/options.h"

#include <errno.h>
#include <inttypes.h>
#include <nvtx3/nvToolsExt.h>
#include <stdatomic.h>
#include <stdio.h>

/* A range has to end on the thread that began it, which an asynchronous op may not. */
static AGENT_THREAD_LOCAL const struct agent_op *open_op;
static _Atomic nvtxRangeId_t step_range;
static atomic_bool has_step_range;

static void begin_step(uint64_t step) {
  char label[32];
  snprintf(label, sizeof label, "step %" PRIu64, step);
  step_range = nvtxRangeStartA(label);
}

static void begin_op(const struct agent_op *op) {
  int saved_errno = errno;
  if (!has_step_range && !atomic_exchange(&has_step_range, true))
    begin_step(op->step);
  if (open_op)
    nvtxRangePop();
  nvtxRangePushA(agent_text_of(op->type.name));
  open_op = op;
  errno = saved_errno;
}

static void end_op(const struct agent_op *op) {
  if (open_op != op)
    return;
  int saved_errno = errno;
  nvtxRangePop();
  open_op = NULL;
  errno = saved_errno;
}

static void end_step(uint64_t step) {
  int saved_errno = errno;
  (void)step;
  if (atomic_exchange(&has_step_range, false))
    nvtxRangeEnd(step_range);
  errno = saved_errno;
}

__attribute__((constructor)) static void start(void) {
  static struct agent_observer observer = {begin_op, end_op, end_step, NULL};
  if (options_get()->nvtx)
    agent_observe(&observer);
}
