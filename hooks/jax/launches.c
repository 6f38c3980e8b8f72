#include "hooks/jax/launches.h"

#include "agent/api/process.h"
#include "common/base/memo.h"
#include "common/base/system.h"
#include "hooks/jax/kept.h"
#include "hooks/jax/pending.h"
#include "hooks/jax/summaries.h"

#include <stdlib.h>

/* What a PjitFunction was made from. JAX shares its executables among all made from one `source`.
 */
struct function {
  py_object *source; /* borrowed */
  py_object *static_numbers, *static_names;
};

/* A call that is under way on this thread. */
struct launch {
  py_object *owner, *signature, *leaves;
  struct call *call;
  uint64_t started_ns;
  bool is_traced, has_inner;
  struct launch *outer;
};

static struct memo functions; /* by address */
static py_vectorcall *call_function;
static AGENT_THREAD_LOCAL struct launch *current;

/* ---- Before and after ---- */

static void read_arguments(struct launch *launch, py_object *tree, py_object *statics) {
  py_object *flat = py_call(jax.flatten, "", "(O)", tree), *leaf;
  uint64_t types = 0;
  for (ssize_t i = 0; (leaf = py_at(py_at(flat, 0), i)); i++) {
    if ((launch->is_traced = jax_is_tracer(leaf)))
      return;
    types = hash_combine(types, array_type_hash(leaf));
  }
  launch->leaves = py_at(flat, 0);
  launch->signature = py_build("(kkOO)", (unsigned long)launch->owner, (unsigned long)types,
                               py_at(flat, 1), statics);
}

/* On the CPU, results are scanned where they lie, so that must be done before they are donated. */
static void prepare(struct launch *launch, py_object *capsule) {
  call_release(launch->call);
  launch->call = NULL;
  if (!capsule)
    return;
  const struct program *program = program_in(capsule);
  pending_check(program->donates && !summaries_are_used(program) ? UINT64_MAX : 0);
  if ((launch->call = call_new(capsule, launch->leaves)))
    kept_take(launch->call, pending_last_checked());
}

static void finish(struct launch *launch, py_object *result) {
  struct call *call = launch->call;
  py_object *leaves = py_at(py_call(jax.flatten, "", "(O)", result), 0);
  for (ssize_t i = 0; py_at(leaves, i); i++)
    if (jax_is_tracer(py_at(leaves, i)))
      return;
  call_take_results(call, leaves);
  if (!call->outputs)
    return;
  launch->call = NULL;
  pending_add(call);
}

/* Ends the work that was begun at `mark`, with the real call in its middle. */
static py_object *watch(struct launch *launch, size_t mark, py_object *(*run)(void *),
                        void *context) {
  py_object *result = NULL;
  if (jax_leave(py_mark())) {
    launch->outer = current;
    current = launch;
    result = run(context);
    current = launch->outer;
  }
  if (current)
    current->has_inner |= launch->call || launch->has_inner;
  py_object *type, *value, *traceback;
  py.PyErr_Fetch(&type, &value, &traceback);
  jax_enter();
  if (result && launch->call && !launch->has_inner)
    finish(launch, result);
  call_release(launch->call);
  if (!jax_leave(mark)) {
    py.Py_DecRef(result);
    result = NULL;
  }
  if (type)
    py.PyErr_Restore(type, value, traceback);
  return result;
}

/* ---- Jitted functions ---- */

struct vector_call {
  py_object *function, *const *arguments;
  size_t count;
  py_object *names;
};

static py_object *run_function(void *context) {
  const struct vector_call *call = context;
  return call_function(call->function, call->arguments, call->count, call->names);
}

static bool is_static_number(const struct function *function, ssize_t index, ssize_t count) {
  for (ssize_t i = 0; py_at(function->static_numbers, i); i++) {
    long number = py_integer(py_at(function->static_numbers, i));
    if (number == index || number + count == index)
      return true;
  }
  return false;
}

static void read_vector(struct launch *launch, const struct function *function,
                        const struct vector_call *call) {
  ssize_t count = (ssize_t)vectorcall_count(call->count);
  py_object *positional = py_list(), *named = py_build("{}"), *statics = py_list(), *name;
  for (ssize_t i = 0; i < count; i++) {
    if ((launch->is_traced = jax_is_tracer(call->arguments[i])))
      return;
    py_append(is_static_number(function, i, count) ? statics : positional, call->arguments[i]);
  }
  for (ssize_t i = 0; (name = py_at(call->names, i)); i++) {
    if (py.PySequence_Contains(function->static_names, name) > 0)
      py_append(statics, py_build("(OO)", name, call->arguments[count + i]));
    else
      py_store(named, name, call->arguments[count + i]);
  }
  read_arguments(launch, py_build("(OO)", positional, named), py_tuple(statics));
}

static py_object *watch_function(py_object *callable, py_object *const *arguments, size_t count,
                                 py_object *names) {
  const struct function *function = (struct function *)memo_find(&functions, (uintptr_t)callable);
  if (jax_is_aside || !jax.array_type || agent_is_paused)
    return call_function(callable, arguments, count, names);
  struct vector_call call = {callable, arguments, count, names};
  struct launch launch = {function->source, .started_ns = clock_ns(CLOCK_MONOTONIC)};
  size_t mark = jax_enter();
  read_vector(&launch, function, &call);
  py_forgive(); /* JAX will raise its own error for such arguments */
  prepare(&launch, program_find(launch.signature));
  return watch(&launch, mark, run_function, &call);
}

/* pjit(name, source, cache_miss, static_numbers, static_names, ...) */
static py_object *make_function(py_object *unused, py_object *arguments, py_object *keywords) {
  py_object *made = patch_call(&launches_factory_patch, arguments, keywords);
  py_vectorcall **slot = vectorcall_slot(made);
  (void)unused;
  if (!slot || !py_item(arguments, 4) || py_item(arguments, 1) == py.none)
    return made;
  struct function *function = (struct function *)memo_find(&functions, (uintptr_t)made);
  if (!function && (function = agent_needs(calloc(1, sizeof *function))) &&
      !memo_put_growing(&functions, (uintptr_t)made, (uintptr_t)function)) {
    free(function);
    return made;
  }
  if (!function)
    return made;
  py.Py_DecRef(function->static_numbers);
  py.Py_DecRef(function->static_names);
  *function = (struct function){py_item(arguments, 1), py_keep(py_item(arguments, 3)),
                                py_keep(py_item(arguments, 4))};
  call_function = *slot;
  *slot = watch_function;
  return made;
}

struct patch launches_factory_patch = {"jaxlib._jax", .name = "pjit", .wrapper = make_function};

/* ---- A call that misses JAX's cache is compiled and run from Python ---- */

static patch_wrapper run_from_python, lower, compile, call_compiled;
#define PXLA "jax._src.interpreters.pxla"
static struct patch patches[] = {
    {"jax._src.pjit", .name = "_pjit_call_impl_python", .wrapper = run_from_python},
    {PXLA, .name = "lower_sharding_computation", .wrapper = lower},
    {PXLA, "MeshComputation", "compile", .wrapper = compile},
    {"jax._src.stages", "Compiled", "__call__", .wrapper = call_compiled},
};
enum { RUN_FROM_PYTHON, LOWER, COMPILE, CALL_COMPILED };

/* A WeakKeyDictionary from computations, and then executables, to (jaxpr, name, donated). */
static py_object *lowerings;

/* The call of run_from_python on this thread that has yet to get its executable. */
static AGENT_THREAD_LOCAL struct miss {
  struct launch *launch;
  py_object *arguments, *keywords;
} * miss;

static void learn(const struct miss *missed, py_object *executable) {
  struct launch *launch = missed->launch;
  py_object *capsule = program_find(launch->signature);
  py_object *jaxpr = py.PyDict_GetItemString(missed->keywords, "jaxpr");
  launch->has_inner = false;
  if (launch->call && launch->call->program->jaxpr == jaxpr && !launch->call->program->donates)
    return;
  if (!capsule || program_in(capsule)->jaxpr != jaxpr) {
    capsule =
        program_study(jaxpr, py_text(py.PyDict_GetItemString(missed->keywords, "name")),
                      py.PyDict_GetItemString(missed->keywords, "donated_invars"), executable);
    if (capsule)
      program_in(capsule)->constants = py_keep(
          py_slice(missed->arguments, 0, py_length(missed->arguments) - py_length(launch->leaves)));
    program_keep(capsule, launch->signature, launch->owner);
    prepare(launch, capsule);
    if (launch->call)
      pending_note_compilation(launch->call, launch->started_ns);
  } else if (launch->call) {
    py.Py_DecRef(launch->call->program->run);
    launch->call->program->run = py_keep(py_get(executable, "unsafe_call"));
  }
}

static py_object *run_from_python(py_object *unused, py_object *arguments, py_object *keywords) {
  struct miss own = {current, arguments, keywords}, *outer = miss;
  (void)unused;
  if (jax.array_type && !jax_is_aside && !agent_is_paused && !(current && current->signature))
    agent_blind("a jitted function that was unpickled, or made before tfc came in",
                "make it with jax.jit in the watched process");
  miss = !jax_is_aside && current && current->signature && keywords ? &own : NULL;
  py_object *result = patch_call(&patches[RUN_FROM_PYTHON], arguments, keywords);
  miss = outer;
  return result;
}

/* lower_sharding_computation(jaxpr, api, name, 4 of shardings and layouts, donated, ...) */
static py_object *lower(py_object *unused, py_object *arguments, py_object *keywords) {
  py_object *computation = patch_call(&patches[LOWER], arguments, keywords);
  (void)unused;
  if (!computation || jax_is_aside || miss)
    return computation;
  size_t mark = jax_enter();
  py_store(lowerings, computation,
           py_build("(OOO)", py_item(arguments, 0), py_item(arguments, 2), py_item(arguments, 7)));
  return jax_leave(mark) ? computation : (py.Py_DecRef(computation), NULL);
}

/* It comes between compiling and running, when donated arguments can still be copied. */
static py_object *compile(py_object *unused, py_object *arguments, py_object *keywords) {
  py_object *executable = patch_call(&patches[COMPILE], arguments, keywords);
  (void)unused;
  if (!executable || jax_is_aside)
    return executable;
  size_t mark = jax_enter();
  struct miss *missed = miss;
  miss = NULL;
  if (missed)
    learn(missed, executable);
  else
    py_store(lowerings, executable, py_call(lowerings, "get", "(O)", py_item(arguments, 0)));
  return jax_leave(mark) ? executable : (py.Py_DecRef(executable), NULL);
}

/* ---- Executables that were compiled ahead of time ---- */

static py_object *run_compiled(void *context) {
  py_object **both = context;
  return patch_call(&patches[CALL_COMPILED], both[0], both[1]);
}

static py_object *study_compiled(const struct launch *launch) {
  py_object *lowering = py_call(lowerings, "get", "(O)", launch->owner);
  if (!py_length(lowering)) {
    agent_blind("an executable of JAX that was loaded from a file", "compile it in this process");
    return NULL;
  }
  py_object *capsule = program_study(py_at(lowering, 0), py_text(py_at(lowering, 1)),
                                     py_at(lowering, 2), launch->owner);
  program_keep(capsule, launch->signature, launch->owner);
  return capsule;
}

static py_object *call_compiled(py_object *unused, py_object *arguments, py_object *keywords) {
  py_object *both[] = {arguments, keywords};
  (void)unused;
  if (jax_is_aside || !jax.array_type || agent_is_paused)
    return run_compiled((void *)both);
  size_t mark = jax_enter();
  struct launch launch = {.owner = py_get(py_item(arguments, 0), "_executable")};
  read_arguments(&launch,
                 py_build("(OO)", py_tail(arguments, 1), keywords ? keywords : py_build("{}")),
                 py.none);
  py_object *capsule = program_find(launch.signature);
  prepare(&launch, capsule || !launch.signature ? capsule : study_compiled(&launch));
  return watch(&launch, mark, run_compiled, (void *)both);
}

const char *launches_patch(void) {
  if (!lowerings)
    lowerings = py_keep(py_call(py_import("weakref"), "WeakKeyDictionary", "()"));
  for (size_t i = 0; i < ARRAY_LENGTH(patches); i++)
    if (!patch_apply(&patches[i]))
      return patches[i].name;
  return NULL;
}
