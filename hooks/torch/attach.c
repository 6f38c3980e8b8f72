/* Finds PyTorch when it is imported, checks it, and starts to observe its ops. */

#include "agent/api/process.h"

#include "hooks/kit/deferred.h"
#include "hooks/kit/imports.h"
#include "hooks/kit/roles.h"
#include "hooks/torch/calls.h"
#include "hooks/torch/compile/capture.h"
#include "hooks/torch/engine.h"
#include "hooks/torch/groups.h"
#include "hooks/torch/guard/guard.h"
#include "hooks/torch/inner_ops.h"
#include "hooks/torch/known_code.h"
#include "hooks/torch/loaders.h"
#include "hooks/torch/modules.h"
#include "hooks/torch/openmp.h"
#include "hooks/torch/returned_objects.h"
#include "hooks/torch/saving.h"
#include "hooks/torch/spans.h"
#include "hooks/torch/tensors.h"

#include <string.h>

static void *on_record_start(void **context, const struct record *record) {
  struct torch_thread *thread = this_thread();
  *context = NULL;
  if (!thread_sees_ops(thread))
    return context;
  const char *name = torch.record_name(record);
  const void *schema = record_schema(record, name);
  const struct operator_info *info;
  if (!schema)
    span_begin(thread, record, name);
  /* In a parallel region, the op is a piece of one that another thread is running. */
  else if (!torch.in_parallel_region() && (info = operator_of(record, name, schema)))
    call_begin(thread, record, info);
  return context;
}
OBJECT_RETURNING_ENTRY(on_record_start_entry, on_record_start);

static void on_record_end(const struct record *record, void *context) {
  struct torch_thread *thread = this_thread();
  (void)context;
  if (!thread)
    return;
  if (thread->call.record == record)
    call_end(thread);
  else if (!thread->call.record)
    span_end(thread, record);
}

static bool switch_off(const char *cause, const char *detail) {
  char what[256];
  struct text text = TEXT_OVER(what);
  text_addf(&text, "PyTorch (%s%s)", cause, detail);
  agent_blind_to_framework(what, "use PyTorch 2.4 or later, with CPython 3.10 or later; if yours "
                                 "are newer than tfc, update tfc");
  return false;
}

static bool attach(void *libtorch_python) {
  if (!python_frames_known())
    return switch_off(
        py.minor_version < 10 ? "this Python is too old" : "unknown layout of Python's frames", "");
  const char *path, *problem;
  void *libtorch_cpu = python_loaded_library("libtorch_cpu.so", &path);
  if (!libtorch_cpu)
    return switch_off("it lacks ", "libtorch_cpu.so");
  if ((problem = library_bind(libtorch_cpu)))
    return switch_off("it lacks ", problem);
  if ((problem = layout_learn()))
    return switch_off(problem, "");
  if (!tensors_start())
    return switch_off("unknown dispatch keys", "");
  if (!torch_storages_start() || !python_defer_through(libtorch_python))
    return switch_off("its libraries cannot be patched", "");
  if (!modules_start() || !threads_start())
    return switch_off("the hook could not start", "");
  const char *package_end = strstr(path, "/torch/lib/");
  if (package_end)
    python_add_system_folder(path, (size_t)(package_end - path) + strlen("/torch"));
  torch_storages_watch_resizing(libtorch_python);
  openmp_start();
  library_observe((const void *)on_record_start_entry, on_record_end);
  inner_ops_hide_from((const void *)on_record_start_entry);
  engine_start();
  return true;
}

/* TensorBase is the sign that the bindings have been set up. */
static bool on_import(const char *module) {
  static bool attached, is_settled;
  void *libtorch_python;
  if (attached)
    saving_watch();
  /* No import may follow that one, but an op does. */
  if (attached && !strcmp(module, "safetensors.torch"))
    python_defer(saving_watch);
  if (is_settled || !starts_with(module, "torch"))
    return false;
  if (attached) {
    bool compiler_is_settled = capture_watch();
    bool has_groups = groups_watch();
    bool knows_compiler = guard_watch_compiler(module);
    bool has_loaders = loaders_watch();
    is_settled =
        known_code_find() && has_loaders && compiler_is_settled && has_groups && knows_compiler;
    return false;
  }
  if (!py_global("torch._C", "TensorBase") && !py_global("torch._C", "_TensorBase"))
    return false;
  if (!(libtorch_python = python_loaded_library("libtorch_python.so", NULL)))
    return !switch_off("it lacks ", "libtorch_python.so");
  attached = attach(libtorch_python);
  return !attached;
}

__attribute__((constructor)) static void wait_for_pytorch(void) {
  python_on_import(on_import);
}
