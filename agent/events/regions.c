/* The parts of regions, as ops. A channel stands for all that a region's run has read. */
#include "agent/base/running_op.h"
#include "agent/events/backlog.h"
#include "agent/events/replay.h"
#include "common/base/memo.h"

#include <stdlib.h>
#include <string.h>

static enum agent_action run(struct agent_op *op) {
  uint32_t output_count = op->output_count;
  op->output_count = 0;
  agent_op_begin(op);
  op->output_count = output_count;
  return agent_op_end(op);
}

enum agent_action agent_region(enum agent_region_part part, agent_site call, struct agent_op op) {
  static AGENT_THREAD_LOCAL char this_thread;
  struct agent_view channel = agent_channel(hash_combine((uintptr_t)&this_thread, call) | 1, 0);
  struct agent_view few[4],
      *inputs = op.input_count < ARRAY_LENGTH(few)
                    ? few
                    : agent_needs(malloc((op.input_count + 1) * sizeof *inputs));
  if (!inputs)
    return AGENT_GO_ON;
  if (op.input_count)
    memcpy(inputs, op.inputs, op.input_count * sizeof *inputs);
  op.inputs = inputs;
  if (part != AGENT_REGION_BEGINS)
    inputs[op.input_count++] = channel;
  if (part != AGENT_REGION_WROTE) {
    op.outputs = &channel;
    op.output_count = 1;
  }
  op.type.traits |= AGENT_OP_REGION;
  enum agent_action action = run(&op);
  if (inputs != few)
    free(inputs);
  return action;
}

void agent_enter_region(bool is_on) {
  if ((is_inside_region = is_on))
    backlog_flush();
}

/* Gives a channel of the region the lineage of `values`. */
static void fill_channel(const struct agent_op *region, uint32_t index, struct agent_view *values,
                         uint32_t count) {
  struct agent_view channel = replay_channel(region, index);
  for (uint32_t i = 0; i < count; i++)
    values[i].flags = values[i].group = 0;
  run(&(struct agent_op){.host = region->host,
                         .type = {region->type.name, .traits = AGENT_OP_IN_REPLAY},
                         .phase = region->phase,
                         .site = region->site,
                         .scope = region->scope,
                         .context = region->context,
                         .inputs = values,
                         .input_count = count,
                         .outputs = &channel,
                         .output_count = 1});
}

void agent_replayed(const struct agent_op *region, uint32_t index, const struct agent_view *value) {
  struct agent_view copy = *value;
  fill_channel(region, index, &copy, 1);
}

void agent_replay_failed(const struct agent_op *op) {
  enum { MOST_INPUTS = 8 };
  struct agent_view copies[MOST_INPUTS];
  uint32_t count = op->input_count < MOST_INPUTS ? op->input_count : MOST_INPUTS;
  const struct agent_op *region = replay_note_failure(op);
  for (uint32_t i = 0; i < count; i++) {
    copies[i] = op->inputs[i];
    copies[i].handle = NULL;
  }
  if (region)
    fill_channel(region, REPLAY_FAILURE, copies, count);
}
