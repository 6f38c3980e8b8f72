/* Names the frameworks that have no hook, so that their silence does not pass for health. */
#include "agent/api/events.h"
#include "common/base/text.h"
#include "hooks/kit/imports.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REMEDY "tfc has no hook for it, so use its own checks"

static bool on_import(const char *module) {
  /* Inner modules, as an import is announced even if it then fails. */
  static const struct {
    const char *module, *name;
  } frameworks[] = {
      {"paddle.base", "PaddlePaddle"}, {"mxnet.base", "MXNet"}, {"mindspore.common", "MindSpore"},
      {"oneflow.nn", "OneFlow"},       {"mlx.nn", "MLX"},       {"tinygrad.tensor", "tinygrad"}};
  for (size_t i = 0; i < ARRAY_LENGTH(frameworks); i++)
    if (!strcmp(module, frameworks[i].module))
      agent_blind_to_framework(frameworks[i].name, REMEDY);
  return false;
}

static pid_t owner;

static void look_for_libtorch(void) {
  void *library = getpid() == owner ? python_loaded_library("libtorch_cpu.so", NULL) : NULL;
  if (!library)
    return;
  dlclose(library);
  agent_blind_to_framework("PyTorch (outside a Python that tfc knows)",
                           "the hook needs CPython 3.10 or later");
}

__attribute__((constructor)) static void start(void) {
  if (python_on_import(on_import))
    return;
  /* With no imports to hear of, it may have been linked, or be loaded later. */
  owner = getpid();
  look_for_libtorch();
  atexit(look_for_libtorch);
}
