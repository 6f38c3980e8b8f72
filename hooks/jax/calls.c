#include "hooks/jax/calls.h"

#include "common/base/system.h"

#include <stdlib.h>
#include <string.h>

struct call *call_new(py_object *capsule, py_object *leaves) {
  static uint64_t count;
  struct program *program = program_in(capsule);
  py_object *inputs = py_slice(program->constants, 0, program->input_count);
  py_extend(inputs, leaves);
  if (py_length(inputs) != program->input_count) {
    jax_refuse("a function's arguments do not match its jaxpr");
    return NULL;
  }
  struct call *call = agent_needs(calloc(1, sizeof *call + program->output_count));
  if (call)
    *call = (struct call){.references = 1,
                          .serial = ++count,
                          .launched_ns = clock_ns(CLOCK_MONOTONIC),
                          .capsule = py_keep(capsule),
                          .program = program,
                          .place = place_of_call(),
                          .inputs = py_keep(inputs),
                          .roles = (uint8_t *)(call + 1)};
  return call;
}

void call_release(struct call *call) {
  while (call && !--call->references) {
    struct call *source = call->source;
    agent_replay_release(call->reserved_bytes);
    py.Py_DecRef(call->inputs);
    py.Py_DecRef(call->outputs);
    py.Py_DecRef(call->kept);
    py.Py_DecRef(call->summaries);
    py.Py_DecRef(call->capsule);
    free(call);
    call = source;
  }
}

static bool ends_with(const char *text, const char *ending) {
  size_t length = strlen(text);
  return length >= strlen(ending) && !strcmp(text + length - strlen(ending), ending);
}

/* `old` is of the argument that the result is a new value of. */
static enum agent_role role_of_result(const struct call *call, const struct port *port,
                                      const struct array_notes *old, bool reads_gradients) {
  const struct program *program = call->program;
  if (program->takes_gradients && !port->rank) {
    const char *path = agent_text_of(port->name);
    /* Of optax.apply_if_finite, and of Flax's DynamicScale. */
    if (ends_with(path, ".notfinite_count"))
      return AGENT_ROLE_DROPPED_UPDATES;
    if (ends_with(path, "scale.scale"))
      return AGENT_ROLE_LOSS_SCALE;
  }
  if (port->base < 0 || !port->steps || !dtype_info(port->dtype)->parts || call->place.is_backward)
    return AGENT_ROLE_NONE;
  if (port->sources & FROM_GRADIENT)
    return old->role == AGENT_ROLE_WEIGHT || !program->knows_weights ? AGENT_ROLE_WEIGHT
           : port->rank                                              ? AGENT_ROLE_OPTIMIZER_STATE
                                                                     : AGENT_ROLE_METRIC;
  if (!program->takes_gradients)
    return reads_gradients && old->role == AGENT_ROLE_WEIGHT ? AGENT_ROLE_WEIGHT : AGENT_ROLE_NONE;
  /* Running statistics come back into the function that returned them. A prediction does not. */
  return !port->rank || port->sources & FROM_LOSS ? AGENT_ROLE_METRIC
         : old->is_carried                        ? AGENT_ROLE_BUFFER
                                                  : AGENT_ROLE_NONE;
}

void call_take_results(struct call *call, py_object *results) {
  const struct program *program = call->program;
  bool reads_gradients = call->place.is_backward;
  if (py_length(results) != program->output_count) {
    jax_refuse("a function's results do not match its jaxpr");
    return;
  }
  call->outputs = py_keep(results);
  for (uint32_t i = 0; i < program->input_count; i++) {
    struct array_notes *notes = array_notes(py_at(call->inputs, i));
    if (program->inputs[i].is_differentiated && !notes->role && !notes->is_carried)
      call->has_new_weights = true;
    notes->role = program->inputs[i].is_differentiated ? AGENT_ROLE_WEIGHT : notes->role;
    reads_gradients |= notes->is_gradient && !program->takes_gradients;
  }
  for (uint32_t i = 0; i < program->output_count; i++) {
    struct port *port = &program->outputs[i];
    struct array_notes old = *array_notes(py_at(call->inputs, port->base));
    if (port->base >= 0 && program->inputs[port->base].is_differentiated)
      old.role = AGENT_ROLE_WEIGHT;
    enum agent_role role = call->roles[i] = role_of_result(call, port, &old, reads_gradients);
    call->updates_weights |= role == AGENT_ROLE_WEIGHT;
    if (!port->type_hash)
      port->type_hash = array_type_hash(py_at(results, i));
    struct array_notes *notes = array_notes(py_at(results, i));
    notes->call = call->serial;
    notes->result = i;
    notes->type_hash = port->type_hash;
    notes->role = port->steps ? role : old.role;
    notes->is_carried = port->base >= 0 && program->takes_gradients;
    notes->is_gradient =
        notes->role != AGENT_ROLE_WEIGHT && (reads_gradients || port->sources & FROM_GRADIENT);
  }
}
