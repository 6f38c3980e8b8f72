#include "hooks/jax/programs.h"

#include "agent/api/process.h"
#include "hooks/jax/calls.h"
#include "hooks/jax/dataflow.h"
#include "hooks/jax/primitives.h"
#include "hooks/jax/summaries.h"
#include "hooks/kit/exclusion.h"

#include <stdlib.h>
#include <string.h>

static py_object *by_signature;

static void free_ports(struct port *ports, uint32_t count) {
  for (uint32_t i = 0; ports && i < count; i++)
    free((void *)ports[i].shape);
  free(ports);
}

static void destroy(py_object *capsule) {
  struct program *program = program_in(capsule);
  call_release(program->last_call);
  py.Py_DecRef(program->jaxpr);
  py.Py_DecRef(program->constants);
  py.Py_DecRef(program->run);
  py.Py_DecRef(program->death_watch);
  free_ports(program->inputs, program->input_count);
  free_ports(program->outputs, program->output_count);
  free(program);
}

/* "state.params['Dense_0']['kernel']" is shown as it is. A result's path has a dull start. */
static agent_name name_of_path(const char *path) {
  return agent_name_of(strcmp(path, "result") != 0 ? path : NULL);
}

static void read_port(struct port *port, py_object *aval, py_object *path) {
  py_object *shape = py_optional(aval, "shape");
  size_t rank = (size_t)py_length(shape);
  int64_t *lengths = agent_needs(calloc(rank + 1, sizeof *lengths));
  *port = (struct port){.shape = lengths, .name = name_of_path(py_text(path)), .base = -1};
  if (strstr(py_class_name(aval), "Ref"))
    agent_unwatched("what JAX's mutable refs hold", "a bad value is found when it is returned");
  if (!lengths || rank > MAX_RANK || strcmp(py_class_name(aval), "ShapedArray") != 0)
    return;
  port->dtype = dtype_of_numpy(py_get(aval, "dtype"));
  port->rank = rank;
  port->bytes = dtype_info(port->dtype)->size;
  for (size_t axis = 0; axis < rank; axis++)
    port->bytes *= lengths[axis] = py_integer(py_at(shape, (ssize_t)axis));
}

static struct port *read_ports(py_object *avals, py_object *paths, uint32_t *count) {
  struct port *ports = agent_needs(calloc(py_length(avals) + 1, sizeof *ports));
  *count = ports ? py_length(avals) : 0;
  for (uint32_t i = 0; i < *count && !py.PyErr_Occurred(); i++) {
    size_t mark = py_mark();
    read_port(&ports[i], py_at(avals, i), py_length(paths) == *count ? py_at(paths, i) : NULL);
    py_unwind(mark);
  }
  return ports;
}

static void read_devices(struct program *program, py_object *executable) {
  py_object *call = py_get(executable, "unsafe_call");
  py_object *devices = py_call(py_get(executable, "xla_executable"), "local_devices", "()");
  py_object *job = py_get(py_import("jax._src.distributed"), "global_state");
  long processes = py_integer(py_get(job, "num_processes"));
  program->is_on_accelerator = strcmp(py_text(py_get(py_at(devices, 0), "platform")), "cpu") != 0;
  program->has_many_devices = py_length(devices) > 1;
  if (program->donates)
    program->run = py_keep(call);
  if (processes < 2)
    return;
  agent_set_rank(py_integer(py_get(job, "process_id")), processes);
  PY_EACH (sharding, py_get(executable, "_out_shardings")) {
    program->spans_processes |= !py_is_true(py_get(sharding, "is_fully_addressable"));
  }
  program->has_many_devices |= program->spans_processes;
}

/* An eager op is such a program, and needs no replay. */
static bool is_one_primitive(py_object *jaxpr) {
  py_object *equations = py_get(jaxpr, "eqns"), *only = py_at(equations, 0);
  return py_length(equations) == 1 && !equation_body(only) &&
         py_equal(py_tuple(py_get(only, "invars")), py_tuple(py_get(jaxpr, "invars"))) &&
         py_equal(py_tuple(py_get(only, "outvars")), py_tuple(py_get(jaxpr, "outvars")));
}

py_object *program_study(py_object *closed, const char *name, py_object *donated,
                         py_object *executable) {
  static uint64_t count;
  struct program *program = closed ? agent_needs(calloc(1, sizeof *program)) : NULL;
  py_object *capsule = program ? py_temporary(py.PyCapsule_New(program, NULL, destroy)) : NULL;
  if (!capsule) {
    free(program);
    return NULL;
  }
  py_object *jaxpr = jaxpr_open(closed), *names = py_get(jaxpr, "debug_info");
  bool is_users = !strstr(py_text(py_get(names, "func_src_info")), "/jax/_src/");
  program->id = ++count;
  program->jaxpr = py_keep(closed);
  program->inputs = read_ports(py_get(closed, "in_avals"),
                               is_users ? py_get(names, "arg_names") : NULL, &program->input_count);
  program->outputs = read_ports(py_get(closed, "out_avals"), py_get(names, "result_paths"),
                                &program->output_count);
  for (uint32_t i = 0; i < program->input_count; i++)
    program->donates |= program->inputs[i].is_donated = py_is_true(py_at(donated, i));
  read_devices(program, executable);
  program->has_effects = has_side_effects(jaxpr);
  program->is_one_primitive = is_one_primitive(jaxpr) && !program->has_many_devices &&
                              !summaries_are_used(program) && !program->donates;
  program->type = program->is_one_primitive
                      ? primitive_type(primitive_name(py_at(py_get(jaxpr, "eqns"), 0)))
                      : (struct agent_op_type){agent_name_of(name), .traits = AGENT_OP_REGION};
  if (program->inputs && program->outputs)
    dataflow_study(program, jaxpr);
  return py.PyErr_Occurred() || !program->inputs || !program->outputs ? NULL : capsule;
}

py_object *program_find(py_object *signature) {
  return by_signature && signature ? py.PyDict_GetItem(by_signature, signature) : NULL;
}

static py_object *drop(py_object *signature, py_object *unused) {
  struct program *program = program_in(program_find(signature));
  (void)unused;
  if (program) {
    struct call *last = program->last_call;
    program->last_call = NULL;
    call_release(last);
    py.PyDict_DelItem(by_signature, signature);
  }
  py.PyErr_Clear();
  return py_keep(py.none);
}

void program_keep(py_object *capsule, py_object *signature, py_object *owner) {
  static struct py_method method = {"drop", drop, PY_METHOD_VARARGS, NULL};
  if (!capsule || !signature || (!by_signature && !(by_signature = py.PyDict_New())))
    return;
  py_temporary(drop(signature, NULL));
  py_store(by_signature, signature, capsule);
  py_object *callback = py_temporary(py_function(&method, signature));
  if (callback && !py.PyErr_Occurred())
    program_in(capsule)->death_watch = py.PyWeakref_NewRef(owner, callback);
  py_forgive(); /* an owner that takes no weak reference keeps it for good */
}
