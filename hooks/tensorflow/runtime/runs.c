#include "hooks/tensorflow/runtime/runs.h"

#include "common/settings/options.h"
#include "hooks/tensorflow/python/lines.h"
#include "hooks/tensorflow/registry.h"
#include "hooks/tensorflow/runtime/batches.h"
#include "hooks/tensorflow/runtime/calls.h"
#include "hooks/tensorflow/runtime/datasets.h"
#include "hooks/tensorflow/runtime/details.h"
#include "hooks/tensorflow/runtime/meanings.h"
#include "hooks/tensorflow/xla/replay.h"

#include <stdlib.h>
#include <string.h>

static atomic_bool other_device_seen;
/* A constant has no context to fail, so the next kernel fails in its place. */
static char *_Atomic deferred_stop;

void run_note_other_device(void) {
  other_device_seen = true;
}

bool run_is_wanted(const struct kernel *kernel) {
  /* A replay sets its variables up with eager ops, and is fed what the agent knows already. */
  if (kernel->scratch_mode &&
      (kernel->role == ROLE_ARGUMENT ||
       (!kernel->function && kernel->role != ROLE_XLA && !kernel->only_reads_variable)))
    return false;
  switch (kernel->role) {
  case ROLE_PLUMBING:
  case ROLE_CALL:
    return false;
  case ROLE_ARGUMENT: /* a session's are fed from NumPy */
    return kernel->function && !kernel->function->stem;
  case ROLE_RESULT:
    return kernel->function && kernel->function->pipeline;
  case ROLE_RECEIVE:
    return other_device_seen;
  default:
    return true;
  }
}

static void start_op(struct run *run, const struct kernel *kernel) {
  struct origin origin = kernel->origin;
  agent_site site = kernel->site;
  const struct origin *eager = kernel->function ? NULL : calls_eager_origin();
  if (eager) {
    origin = *eager;
    site = origin.place->site;
  } else if (origin.place == &nowhere) {
    /* An eager op that runs on another thread is presumably the latest of its kind. */
    const struct place *latest = kernel->function ? NULL : kernel->kind->latest_eager_call;
    origin.place =
        latest ? latest : calls_latest(kernel->compiled ? kernel->compiled : kernel->function);
    site = latest && latest->line ? line_as_guess(latest->line) : origin.place->site;
  }
  run->kernel = kernel;
  run->place = origin.place;
  run->op = (struct agent_op){.host = &kernel_host,
                              .type = kernel->type,
                              .phase = origin.phase,
                              .site = site,
                              .scope = origin.scope,
                              .node = kernel->node_name,
                              .context = run};
  if (kernel->role == ROLE_UNWRAP_OPTIONAL && run->pipeline)
    run->op.type = op_kind_named("IteratorGetNext")->type;
  if (origin.forward)
    run->op.forward = origin.forward->type;
  if (kernel->function)
    run->op.type.traits |= AGENT_OP_UNORDERED;
  if (kernel->scratch_mode)
    run->op.type.traits |= AGENT_OP_IN_REPLAY;
  if (kernel->is_ambiguous)
    run->op.type.traits |= AGENT_OP_NEEDS_INPUTS;
  if (origin.place->marks & PLACE_SCALES_LOSS && !origin.forward)
    run->op.type.traits |= AGENT_OP_SCALES_LOSS;
  run->op.phase = meaning_phase(run);
  run->op.type.traits = meaning_traits(run);
}

/* A sum or an optimizer step is sure to pass on what is wrong with its other operands. */
static enum agent_action check_before_update(struct run *run) {
  struct agent_op reader = run->op;
  if (options_get()->check_numerics != CHECK_STOP || run->kernel->role != ROLE_UPDATE ||
      reader.type.family == AGENT_FAMILY_OTHER || run->place->marks & PLACE_METRIC)
    return AGENT_GO_ON;
  while (reader.input_count && run->operands.extras[reader.inputs - run->op.inputs].is_variable) {
    reader.inputs++;
    reader.input_count--;
  }
  return agent_sink(AGENT_SINK_STATE, &reader);
}

static const struct agent_view *channel_of(const struct run *run) {
  return run->channel.storage.id ? &run->channel : NULL;
}

/* The replicas in this process share a channel for each call of a function. */
static void choose_channel(struct run *run, const struct kernel *kernel) {
  static const char collectives;
  run->pipeline = pipeline_of_kernel(kernel, run->context);
  run->channel.storage.id = 0;
  if (run->pipeline) {
    run->channel = agent_channel((uintptr_t)run->pipeline, 0);
  } else if (kernel->role == ROLE_COLLECTIVE) {
    run->channel = agent_channel((uintptr_t)&collectives, tf.TF_GetStepId(run->context));
  }
}

/* Other replicas may have the result before this one's kernel ends, so its share goes first. */
static void contribute_to_collective(const struct run *run) {
  struct agent_view channel = run->channel;
  struct agent_op op = run->op;
  op.type = op_kind_named("CollectiveSend")->type;
  agent_op_begin(&op);
  op.outputs = &channel;
  op.output_count = 1;
  agent_op_end(&op);
}

enum run_start run_begin(struct run *run, struct kernel *kernel, tf_context *context,
                         const struct gpu *gpu) {
  run->context = context;
  run->operands.gpu = gpu;
  choose_channel(run, kernel);
  if (!operands_read_inputs(&run->operands, kernel, context, channel_of(run)))
    return RUN_UNWATCHED;
  /* One call of a function may take several batches, as with Keras's steps_per_execution. That
   * fetches an optional during the step before, and unwraps it as its own step begins. */
  if ((kernel->role == ROLE_NEXT_ELEMENT ||
       (kernel->role == ROLE_UNWRAP_OPTIONAL && run->pipeline)) &&
      kernel->function && !kernel->function->pipeline)
    calls_note_batch();
  start_op(run, kernel);
  run->op.inputs = run->operands.views;
  run->op.input_count = run->operands.input_count;
  if (check_before_update(run) == AGENT_STOP) {
    tf_context_fail(context, agent_stop_message());
    operands_finish(&run->operands);
    return RUN_REFUSED;
  }

  if (kernel->role == ROLE_COLLECTIVE) {
    contribute_to_collective(run);
    run->op.collective.kind = kernel->kind->collective;
  }
  if (kernel->role == ROLE_XLA && !kernel->scratch_mode && !gpu) {
    run->op.replay = replay_xla;
    run->op.graph = (uint32_t)hash_combine(0, (uintptr_t)kernel);
    run->was_replayed = false;
    history_begin(&run->xla, kernel, context, &run->operands);
  }
  agent_op_begin(&run->op);
  operands_release_variables(&run->operands, kernel);
  return RUN_BEGUN;
}

static void remember_variable(const struct run *run) {
  const struct tf_tensor *handle = tf_context_output(run->context, 0);
  uintptr_t identity = handle ? (uintptr_t)tf_resource_identity(run->context, handle) : 0;
  registry_put(VARIABLE_NAME_BY_ADDRESS, identity, (void *)(uintptr_t)run->kernel->variable);
  registry_put(VARIABLE_PLACE_BY_ADDRESS, identity, run->place);
}

static void learn_from_outputs(const struct run *run) {
  const struct kernel *kernel = run->kernel;
  pipeline_adopt_outputs(run->pipeline, kernel, run->context);
  if (kernel->role == ROLE_ASSIGN && !kernel->takes_references)
    tf_variable_learn(run->context);
  if (kernel->role == ROLE_VARIABLE && !kernel->function)
    remember_variable(run);
}

static void stop_if_asked(tf_context *context, bool asked) {
  char *deferred = deferred_stop ? atomic_exchange(&deferred_stop, NULL) : NULL;
  if (asked || deferred)
    tf_context_fail(context, deferred ? deferred : agent_stop_message());
  free(deferred);
}

void run_end(struct run *run) {
  struct operands *operands = &run->operands;
  if (run->kernel->node)
    __builtin_prefetch(&run->kernel->node->marks); /* for meaning_check_sinks */
  bool failed = tf_context_failed(run->context);
  if (!failed)
    learn_from_outputs(run);
  else if (run->kernel->scratch_mode)
    agent_replay_failed(&run->op);
  else if (tf_context_ran_out(run->context))
    agent_out_of_memory(run->op.type.name, run->op.site, 0,
                        operands->gpu ? DEVICE_CUDA : DEVICE_CPU,
                        operands->gpu ? operands->gpu->index : 0);
  else if (run->op.type.traits & AGENT_OP_VALIDATES)
    agent_sink(AGENT_SINK_FAILED, &run->op);
  operands_read_outputs(operands, run->kernel, run->context, channel_of(run));
  run->op.outputs = operands->views + operands->input_count;
  run->op.output_count = failed ? 0 : operands->count - operands->input_count;
  meaning_mark_outputs(run);
  bool stops = agent_op_end(&run->op) == AGENT_STOP || meaning_check_sinks(run) == AGENT_STOP;
  if (!failed && run->kernel->role >= ROLE_DATASET)
    batches_note_run(run);
  if (!run->kernel->scratch_mode)
    stop_if_asked(run->context, stops);
  if (run->op.replay)
    history_end(&run->xla, operands, failed || run->was_replayed);
  operands_finish(operands);
}

void run_constant(const struct kernel *kernel, const struct tf_tensor *value) {
  struct run run = {0};
  struct agent_view view;
  int64_t shape[MAX_RANK];
  tf_tensor_view(value, &view, shape);
  if (!view_is_float(&view) || (kernel->on_gpu && !gpu_place_loose_view(NULL, &view)))
    return;
  view.flags = kernel->folded_from_hazard ? 0 : AGENT_VIEW_MEANT;
  start_op(&run, kernel);
  agent_op_begin(&run.op);
  run.op.outputs = &view;
  run.op.output_count = 1;
  if (agent_op_end(&run.op) == AGENT_STOP)
    free(atomic_exchange(&deferred_stop, agent_needs(strdup(agent_stop_message()))));
}
