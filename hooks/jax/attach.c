/* Hooks JAX as it is imported. Every name that the hook uses is private, so each is checked. */
#include "common/settings/options.h"
#include "hooks/jax/arrays.h"
#include "hooks/jax/launches.h"
#include "hooks/jax/sinks.h"
#include "hooks/kit/imports.h"
#include "hooks/kit/roles.h"

#include <string.h>

static char problem[192];

/* Other packages import JAX and never use it, so a problem counts once it computes. */
static patch_wrapper start_backend, run_old_pmap;
static struct patch backend_patch = {"jax._src.xla_bridge", .name = "_init_backend",
                                     .wrapper = start_backend};
static struct patch pmap_patch = {"jax._src.interpreters.pxla", .name = "xla_pmap_impl_lazy",
                                  .wrapper = run_old_pmap};

static void give_notice(void) {
  agent_blind_to_framework("JAX", problem);
}

static py_object *start_backend(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  give_notice();
  return patch_call(&backend_patch, arguments, keywords);
}

static py_object *run_old_pmap(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  agent_blind("jax.pmap in this release of JAX", "use JAX 0.8 or later, or jax.shard_map");
  return patch_call(&pmap_patch, arguments, keywords);
}

/* Returns a name that is missing, or NULL. */
static const char *bind_library(struct jax_library *library) {
  const struct {
    py_object **object;
    const char *module, *path;
  } names[] = {
      {&library->api, "jax", ""},
      {&library->core, "jax._src.core", ""},
      {&library->numpy, "numpy", ""},
      {&library->flatten, "jax._src.tree_util", "default_registry.flatten"},
      {&library->source_context, "jax._src.source_info_util", "_source_info_context"},
      {&library->array_type, "jax._src.array", "ArrayImpl"},
      {&library->tracer_type, "jax._src.core", "Tracer"},
      {&library->literal_type, "jax._src.core", "Literal"},
      {NULL, "jax._src.array", "ArrayImpl._single_device_array_to_np_array_did_copy"},
      {NULL, "jax._src.array", "ArrayImpl._arrays"},
      {NULL, "jax._src.core", "last_used"},
      {NULL, "jax._src.core", "clean_up_dead_vars"},
      {NULL, "jax._src.core", "trace_state_clean"},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
    py_object *module = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), names[i].module);
    py_object *object = py_optional(module, names[i].path);
    if (!object)
      return *names[i].path ? names[i].path : names[i].module;
    if (names[i].object)
      *names[i].object = py_keep(object);
  }
  return NULL;
}

static const char *attach(void) {
  struct jax_library library;
  if (python_is_free_threaded())
    return "a Python that has the GIL";
  const char *missing = bind_library(&library);
  if (missing || !ndarrays_bind() || !launches_factory_patch.is_in_place)
    return missing ? missing : "jaxlib._jax.pjit";
  jax = library;
  arrays_start();
  if ((missing = launches_patch()) || (missing = sinks_patch()))
    return missing;
  patch_apply(&pmap_patch);
  if (options_get()->unfuse)
    py_call(py_import("jax._src.config"), "config.update", "(sO)", "jax_disable_jit",
            py_boolean(true));
  const char *file = py_text(py_get(jax.api, "__file__"));
  python_add_system_folder(file, base_name(file) - file - 1);
  return NULL;
}

/* By the time that JAX imports its random numbers, the rest of what the hook needs is there. */
static bool on_import(const char *module) {
  if (!starts_with(module, "jax"))
    return false;
  if (!py_global("jax._src.pjit", "__name__") && !py_global("jax._src.api", "jit") &&
      !python_is_free_threaded())
    patch_apply(&launches_factory_patch);
  if (strcmp(module, "jax.random") != 0 && !py_global("jax", "random"))
    return false;
  size_t mark = py_mark();
  const char *missing = attach();
  py.PyErr_Clear();
  if (missing) {
    struct text text = TEXT_OVER(problem);
    text_addf(&text, "the hook needs %s, and JAX 0.6 to 0.10 imported after tfc has started",
              missing);
    jax.array_type = NULL;
    if (!patch_apply(&backend_patch) || py_length(py_global("jax._src.xla_bridge", "_backends")))
      give_notice();
  }
  py_unwind(mark);
  return true;
}

__attribute__((constructor)) static void wait_for_jax(void) {
  python_on_import(on_import);
}
