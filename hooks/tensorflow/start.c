/* Patches TensorFlow and Keras as Python imports them. The rest of the hook starts when TensorFlow
 * first calls an interposed function. */
#include "agent/api/process.h"
#include "common/base/text.h"
#include "hooks/kit/imports.h"
#include "hooks/kit/patches.h"
#include "hooks/tensorflow/abi/api.h"
#include "hooks/tensorflow/python/autograph.h"
#include "hooks/tensorflow/python/gradients.h"
#include "hooks/tensorflow/python/keras.h"
#include "hooks/tensorflow/python/profiler.h"

/* TensorFlow's libraries are all loaded before it imports this. */
#define FIRST_USER_OF_LIBRARIES "tensorflow.python.eager.context"

static bool on_import(const char *module) {
  if (!starts_with(module, "tensorflow") && !starts_with(module, "keras") &&
      !starts_with(module, "tf_keras"))
    return false;
  if (!py.PyDict_GetItemString(py.PyImport_GetModuleDict(), FIRST_USER_OF_LIBRARIES))
    return false;
  if (!agent_is_preloaded()) {
    agent_blind_to_framework("TensorFlow (in a job that was already running)",
                             "start it with `tfc run`");
    return true;
  }
  if (!TF_SUPPORTED) {
    agent_blind_to_framework("TensorFlow (on this processor)", "the hook needs x86-64");
    return true;
  }
  if (!tf_watching())
    return true;
  bool done = autograph_patch();
  done &= gradients_patch();
  done &= profiler_patch();
  done &= keras_patch();
  return done;
}

__attribute__((constructor)) static void start(void) {
  python_on_import(on_import);
}
