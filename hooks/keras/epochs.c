/* Keras counts in epochs and batches, on every back end. Findings say both. */
#include "agent/api/events.h"
#include "hooks/kit/imports.h"
#include "hooks/kit/patches.h"

static patch_wrapper begin_epoch, end_epoch, begin_legacy_epoch, end_legacy_epoch;
#define CALLBACKS "keras.src.callbacks.callback_list", "CallbackList"
#define LEGACY_CALLBACKS "tf_keras.src.callbacks", "CallbackList"
static struct patch patches[] = {
    {CALLBACKS, "on_epoch_begin", .wrapper = begin_epoch},
    {CALLBACKS, "on_train_end", .wrapper = end_epoch},
    {LEGACY_CALLBACKS, "on_epoch_begin", .wrapper = begin_legacy_epoch},
    {LEGACY_CALLBACKS, "on_train_end", .wrapper = end_legacy_epoch}};

#define WRAPPER(name, index)                                                                       \
  static py_object *name(py_object *unused, py_object *arguments, py_object *keywords) {           \
    py_object *epoch = py_item(arguments, 1);                                                      \
    (void)unused;                                                                                  \
    agent_epoch_begins(py_is(epoch, PY_INT) ? (uint64_t)py.PyLong_AsLong(epoch) : AGENT_NO_EPOCH); \
    return patch_call(&patches[index], arguments, keywords);                                       \
  }
WRAPPER(begin_epoch, 0)
WRAPPER(end_epoch, 1)
WRAPPER(begin_legacy_epoch, 2)
WRAPPER(end_legacy_epoch, 3)

static bool on_import(const char *module) {
  for (size_t i = 0; i < ARRAY_LENGTH(patches) &&
                     (starts_with(module, "keras") || starts_with(module, "tf_keras"));
       i++)
    patch_apply(&patches[i]);
  return false;
}

__attribute__((constructor)) static void wait_for_keras(void) {
  python_on_import(on_import);
}
