#include "hooks/jax/kept.h"

#include "common/base/memo.h"

#define CALLS_PER_SNAPSHOT 64

/* Programs that have lost an argument to another's donation, and so copy them all. */
static struct memo must_copy;

/* Of a list. An array that spans processes can be copied only if its sharding is named. */
static py_object *copies_of(py_object *arrays) {
  py_object *places = py_list();
  PY_EACH (array, arrays) {
    bool is_local = py_is_true(py_get(array, "is_fully_addressable"));
    py_append(places, is_local ? py.none : py_get(array, "sharding"));
  }
  return py_call_with(jax.api, "device_put", "((OO){sO})", arrays, places, "may_alias",
                      py_boolean(false));
}

/* A NumPy array may be written to as soon as the call returns. The copy carries its lineage. */
static void copy_host_arguments(struct call *call) {
  for (uint32_t i = 0; i < call->program->input_count; i++) {
    py_object *argument = py_at(call->inputs, i);
    uint64_t bytes = call->program->inputs[i].bytes;
    if (!is_ndarray(argument) || !agent_replay_reserve(bytes))
      continue;
    call->reserved_bytes += bytes;
    py_object *copy = py_call(argument, "copy", "()");
    if (copy)
      py.PyList_SetItem(call->inputs, i, py_keep(copy));
  }
}

static bool follows(const struct array_notes *notes, const struct call *source) {
  return source && notes->call == source->serial;
}

/* Running a call again must do nothing else, and need no other process. */
static struct call *choose_source(const struct call *call) {
  const struct program *program = call->program;
  struct call *last = program->last_call;
  return last && !last->refusal && last->depth + 1 < CALLS_PER_SNAPSHOT && !program->has_effects &&
                 !program->spans_processes
             ? last
             : NULL;
}

static bool must_be_copied(const struct call *call, uint32_t index, bool copies_all) {
  py_object *argument = py_at(call->inputs, index);
  return (copies_all || call->program->inputs[index].is_donated) && !is_ndarray(argument) &&
         py_optional(argument, "sharding");
}

/* Returns false if there is no room. */
static bool reserve(struct call *call, const struct call *source, bool copies_all) {
  const struct program *program = call->program;
  uint64_t bytes = 0;
  for (uint32_t i = 0; i < program->input_count; i++) {
    py_object *argument = py_at(call->inputs, i);
    const struct array_notes *notes = array_notes(argument);
    bool is_held_anyway = source && argument == py_at(source->kept, i);
    if (jax_is_array(argument) && !follows(notes, source) &&
        (copies_all || program->inputs[i].is_donated || !is_held_anyway))
      bytes += program->inputs[i].bytes;
  }
  if (!agent_replay_reserve(bytes))
    return false;
  call->reserved_bytes += bytes;
  return true;
}

static void note_keeping(const struct call *call, uint32_t index, uint64_t last_checked) {
  struct array_notes *notes = array_notes(py_at(call->inputs, index));
  if (!call->program->inputs[index].is_donated) {
    notes->keeper = call->program->id;
    notes->keeping_call = call->program->donates ? UINT64_MAX : call->serial;
  } else if (notes->keeping_call > last_checked) {
    memo_put(&must_copy, notes->keeper, 1);
  }
}

void kept_take(struct call *call, uint64_t last_checked) {
  struct program *program = call->program;
  bool copies_all = memo_find(&must_copy, program->id);
  copy_host_arguments(call);
  for (uint32_t i = 0; i < program->input_count; i++)
    note_keeping(call, i, last_checked);
  if (!program->donates && !copies_all) {
    call->kept = py_keep(call->inputs);
    return;
  }
  struct call *source = choose_source(call), *last = program->last_call;
  program->last_call = NULL;
  if (!source || !reserve(call, source, copies_all)) {
    call_release(last);
    last = source = NULL;
    if (!reserve(call, NULL, copies_all)) {
      call->refusal = "its donated arguments do not fit in TFC_REPLAY_SIZE";
      return;
    }
  }
  py_object *kept = py_list(), *originals = py_list(), *places = py_list();
  for (uint32_t i = 0; i < program->input_count; i++) {
    py_object *argument = py_at(call->inputs, i);
    const struct array_notes *notes = array_notes(argument);
    bool is_linked = follows(notes, source);
    py_append(kept, is_linked ? py_build("(I)", notes->result) : argument);
    call->source = is_linked ? source : call->source;
    if (!is_linked && must_be_copied(call, i, copies_all)) {
      py_append(originals, argument);
      py_append(places, py_build("I", i));
    }
  }
  PY_EACH (copy, py_length(originals) ? copies_of(originals) : NULL) {
    py_store(kept, py_at(places, copy_index), copy);
  }
  call->kept = py_keep(kept);
  call->depth = call->source ? call->source->depth + 1 : 0;
  if (!call->source)
    call_release(last);
  call->references++;
  program->last_call = call;
}

static py_object *arguments_after(const struct call *call, py_object *earlier_results,
                                  bool will_run) {
  py_object *arguments = py_list();
  PY_EACH (kept, call->kept) {
    bool is_link = py_is(kept, PY_TUPLE);
    if (!is_link && py_optional(kept, "is_deleted") &&
        py_is_true(py_call(kept, "is_deleted", "()")))
      return jax_refuse("one of its arguments has been donated or deleted since");
    bool is_lost = will_run && call->program->inputs[kept_index].is_donated && !is_ndarray(kept);
    py_append(arguments, is_link   ? py_at(earlier_results, py_integer(py_at(kept, 0)))
                         : is_lost ? py_at(copies_of(py_build("[O]", kept)), 0)
                                   : kept);
  }
  return arguments;
}

/* Returns a new reference, so that the results of earlier calls are freed as it goes. */
static py_object *run_again(const struct call *call) {
  size_t mark = py_mark();
  py_object *earlier = call->source ? py_temporary(run_again(call->source)) : NULL;
  py_object *arguments = arguments_after(call, earlier, true);
  py_object *results = py_keep(py_apply(call->program->run, py_tuple(arguments), NULL));
  py_unwind(mark);
  return results;
}

py_object *kept_arguments(const struct call *call) {
  if (call->refusal || !call->kept)
    return jax_refuse(call->refusal ? call->refusal : "its arguments were not kept");
  return arguments_after(call, call->source ? py_temporary(run_again(call->source)) : NULL, false);
}
