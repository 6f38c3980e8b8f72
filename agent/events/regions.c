/* The parts of regions, as ops. A channel stands for all that a region's run has read. */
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

void agent_replayed(const struct agent_op *region, uint32_t index, const struct agent_view *value) {
  struct agent_view input = *value, channel = replay_channel(region, index);
  input.flags = input.group = 0;
  run(&(struct agent_op){.host = region->host,
                         .type.name = region->type.name,
                         .phase = region->phase,
                         .site = region->site,
                         .scope = region->scope,
                         .context = region->context,
                         .inputs = &input,
                         .input_count = 1,
                         .outputs = &channel,
                         .output_count = 1});
}
