#include "hooks/torch/host.h"

#include "common/base/memo.h"
#include "hooks/kit/checkpoints.h"
#include "hooks/kit/deferred.h"
#include "hooks/kit/sites.h"
#include "hooks/torch/call_text.h"
#include "hooks/torch/modules.h"
#include "hooks/torch/nodes.h"
#include "hooks/torch/openmp.h"
#include "hooks/torch/storages.h"
#include "hooks/torch/training.h"
#include <string.h>

/* The first op of a module runs before the module can be read. This catches up. */
static void name_new_module(void) {
  struct torch_thread *thread = this_thread();
  modules_read_running();
  if (!thread || !thread->unnamed.module)
    return;
  agent_name path = module_path(thread->unnamed.module, &(bool){0});
  if (path)
    nodes_rename(thread, thread->unnamed.first_node, path);
  if (path && thread->unnamed.promised)
    agent_name_resolve(thread->unnamed.promised, module_path_text(thread->unnamed.module));
  thread->unnamed = (struct unnamed_module){0};
}

const char *function_as_written(const char *name) {
  static const char prefix[] = "torch_dynamo_resume_in_";
  const char *line = starts_with(name, prefix) ? strrchr(name, '_') - strlen("_at") : NULL;
  char written[256];
  struct text text = TEXT_OVER(written);
  if (!line || line <= name + strlen(prefix))
    return name;
  text_addf(&text, "%.*s", (int)(line - name - strlen(prefix)), name + strlen(prefix));
  return agent_text_of(agent_name_of(written));
}

static bool name_as_written(const struct python_frame *frame, struct agent_frame *described,
                            void *unused) {
  (void)frame, (void)unused;
  described->function = function_as_written(described->function);
  return true;
}

static struct place place_at(struct torch_thread *thread, struct python_frame frame) {
  struct place place = {.site = python_site_from(frame, 0, name_as_written, NULL)};
  const py_object *module = module_at(frame);
  if (!module) {
    place.scope = context_of(thread)->place.scope;
  } else if (!(place.scope = module_path(module, &place.in_model)) &&
             thread->unnamed.module != module) {
    thread->unnamed = (struct unnamed_module){.module = module, .first_node = thread->next_node};
    python_defer(name_new_module);
  }
  return place;
}

static struct place place_in_replay(const struct torch_thread *thread) {
  struct place place = thread->replay_place;
  struct python_frame frame;
  if (!thread->rerun.caller || !python_innermost_frame(&frame))
    return place;
  place.site = python_site_inside(frame, thread->rerun.boundary, thread->rerun.caller);
  const py_object *module = module_at(frame);
  bool in_model;
  agent_name path = module ? module_path(module, &in_model) : 0;
  return path ? (struct place){place.site, path, false, in_model} : place;
}

struct place place_in_python(struct torch_thread *thread) {
  struct python_frame frame;
  if (thread->is_replaying)
    return place_in_replay(thread);
  return python_innermost_frame(&frame) ? place_at(thread, frame) : (struct place){0};
}

/* Activation checkpointing runs forward code again, from inside the backward pass. */
static bool is_recomputing(const struct context *context) {
  struct python_frame frame;
  return torch.grad_mode_enabled() && python_innermost_frame(&frame) &&
         frame.record != context->backward_caller;
}

/* An optimizer's closure runs the forward pass inside its step. */
static enum phase phase_outside_backward(const struct context *context) {
  if (context->in_loader)
    return PHASE_INPUT;
  bool in_closure = context->has_closure && torch.grad_mode_enabled();
  return context->in_optimizer && !in_closure ? PHASE_OPTIMIZER : PHASE_FORWARD;
}

struct agent_op op_here(struct torch_thread *thread, struct agent_op_type type,
                        struct place *place) {
  const struct context *context = context_of(thread);
  bool backward = context->in_backward && (context->place.fused || !is_recomputing(context));
  *place = context->place;
  if (!place->site || !(backward || place->fused))
    *place = place_in_python(thread);
  type.traits |= thread->traits | (place->fused ? AGENT_OP_REGION : 0) |
                 (place->in_model ? AGENT_OP_IN_MODEL : 0);
  return (struct agent_op){
      .host = &torch_host,
      .type = type,
      .forward = backward ? context->node : (struct agent_op_type){0},
      .phase = backward ? PHASE_BACKWARD : phase_outside_backward(context),
      .site = place->site,
      .scope = place->scope,
      .context = thread,
  };
}

bool raise_if_stop(enum agent_action action) {
  if (action == AGENT_STOP)
    python_raise_soon(agent_stop_message());
  return action == AGENT_STOP;
}

bool check_in_python(enum agent_sink_kind kind, const char *reader, agent_name name,
                     struct agent_view *view) {
  struct agent_op op = {.host = &torch_host,
                        .type.name = agent_name_of(reader),
                        .phase = kind == AGENT_SINK_STATE ? PHASE_OPTIMIZER : PHASE_FORWARD,
                        .site = python_site(),
                        .scope = name,
                        .inputs = view,
                        .input_count = 1};
  return raise_if_stop(agent_sink(kind, &op));
}

/* The ops that bring data in have names that no user has typed. */
static const char *note_on_entry(struct torch_thread *thread) {
  switch (thread->call.info->role) {
  case ROLE_BRINGS_IN:
    return "this is where torch.tensor(), as_tensor() or from_numpy() took the data in";
  case ROLE_SETS_STORAGE:
    return context_of(thread)->in_loader
               ? "a DataLoader worker sent this batch; tfc report or num_workers=0 gives the line "
                 "in the dataset"
               : "this is where the tensor was loaded, unpickled or copied whole";
  default:
    return NULL;
  }
}

/* A backward op goes by its forward line. In a hook or a custom backward it has one of its own,
 * for which the forward line stands as the caller. */
static agent_site site_in_backward_code(const struct agent_op *op, const struct context *context) {
  struct python_frame frame;
  if (context->place.fused || !python_innermost_frame(&frame))
    return op->site;
  return python_site_inside(frame, context->backward_caller, op->site);
}

agent_name compiled_op_name(void) {
  static _Atomic agent_name name;
  if (!name)
    name = agent_name_of("torch.compile");
  return name;
}

static struct memo refusals; /* by place */

static uint64_t place_key(agent_site site, agent_name scope) {
  return hash_combine(0, (uint64_t)site << 32 | scope);
}

void note_refusal(struct place place, agent_name reason) {
  if (memo_find(&refusals, place_key(place.site, place.scope)) != reason)
    memo_put(&refusals, place_key(place.site, place.scope), reason);
}

static agent_name note_on_region(const struct agent_op *op) {
  agent_name reason = op->replay || op->type.traits & AGENT_OP_REPLAYS_HERE
                          ? 0
                          : memo_find(&refusals, place_key(op->site, op->scope));
  return reason ? agent_replay_refusal(agent_text_of(reason)) : op->note;
}

static void describe(const struct agent_op *op, struct agent_details *details) {
  struct torch_thread *thread = (struct torch_thread *)op->context;
  if (op->type.traits & AGENT_OP_REGION)
    details->note = note_on_region(op);
  if (!thread || thread->is_replaying || op->type.traits & AGENT_OP_REGION)
    return;
  if (!op->scope && thread->unnamed.module) {
    if (!thread->unnamed.promised)
      thread->unnamed.promised = agent_name_reserve();
    details->scope = thread->unnamed.promised;
  }
  if (op != &thread->call.op)
    return;
  details->note = agent_name_of(note_on_entry(thread));
  details->is_from_worker =
      thread->call.info->role == ROLE_SETS_STORAGE && context_of(thread)->in_loader;
  if (op->phase == PHASE_BACKWARD)
    details->stack = site_in_backward_code(op, context_of(thread));
  if (op->phase == PHASE_OPTIMIZER)
    details->setting = training_bad_setting;
  if (thread->call.info->role == ROLE_SETS_STORAGE ||
      (thread->call.info->role == ROLE_COPIES && !op->scope && op->phase == PHASE_FORWARD))
    details->file = context_of(thread)->in_loader ? 0 : python_checkpoint_being_loaded();
}

/* Even in a backward pass it goes by the line that launches it, which is where its source is named.
 */
static bool place_kernel(struct agent_op *op) {
  struct torch_thread *thread = this_thread();
  struct python_frame frame;
  struct place place;
  bool is_apart = thread_sees_ops(thread) && !context_of(thread)->place.fused;
  if (!is_apart || !op)
    return is_apart;
  *op = op_here(thread, op->type, &place);
  if (op->phase == PHASE_BACKWARD && python_innermost_frame(&frame) &&
      frame.record != context_of(thread)->backward_caller)
    op->site = place_in_python(thread).site;
  return true;
}

const struct agent_host torch_host = {.name = "torch",
                                      .describe = describe,
                                      .write_call = call_write_json,
                                      .share_work = openmp_share_work,
                                      .owns_memory = torch_storage_holds,
                                      .place_kernel = place_kernel};
