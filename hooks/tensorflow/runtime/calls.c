#include "hooks/tensorflow/runtime/calls.h"

#include "common/base/text.h"
#include "common/settings/options.h"
#include "hooks/kit/deferred.h"
#include "hooks/tensorflow/abi/proto.h"
#include "hooks/tensorflow/registry.h"
#include "hooks/tensorflow/runtime/batches.h"
#include "hooks/tensorflow/runtime/sinks.h"
#include "hooks/tensorflow/xla/library.h"

static AGENT_THREAD_LOCAL struct thread_calls {
  const struct origin *announced, *eager;
  struct function *instantiating;
  struct function *of_latest_handle;
  struct function *around_cluster;
} thread;

static const struct place *_Atomic latest_call = &nowhere;

const struct origin *calls_eager_origin(void) {
  return thread.eager;
}

const struct origin *calls_announce(const struct origin *origin) {
  const struct origin *previous = thread.announced;
  thread.announced = origin;
  return previous;
}

const struct place *calls_latest(const struct function *function) {
  const struct place *own = function ? function->latest_call : NULL;
  return own ? own : latest_call;
}

void calls_replay_part_of(struct function *function) {
  thread.around_cluster = function;
}

struct function *calls_instantiating(void) {
  bool is_cluster = thread.instantiating == &unknown_function && thread.around_cluster;
  return is_cluster ? thread.around_cluster : thread.instantiating;
}

/* Calls nest, since a kernel may run Python code. */
struct call {
  struct thread_calls outer;
  const struct place *place;
};

static atomic_bool has_initialised; /* a variable, since the last call began */
static atomic_bool has_batch;       /* likewise */

/* A counter of steps may be updated before the call takes its first batch. */
void calls_note_batch(void) {
  if (atomic_exchange(&has_batch, true))
    agent_progress(AGENT_SIDE_CALL_ENDS, NULL);
}

void calls_note_first_value(void) {
  has_initialised = true;
}

/* A session makes its kernels during its first run. */
static struct call begin_call(struct function *function, struct function *session) {
  struct call call = {thread, place_here()};
  thread = (struct thread_calls){.instantiating = session};
  latest_call = call.place;
  if (function != &unknown_function)
    function->latest_call = call.place;
  has_initialised = false;
  has_batch = false;
  bool differentiates = function->graph->differentiates;
  if (!origin_is_differentiating())
    agent_progress(AGENT_CALL_BEGINS, differentiates ? function : NULL);
  /* A session runs only a part of its graph, so there the kernels must tell. */
  if (differentiates && function->stem)
    agent_progress(AGENT_BACKWARD_BEGINS, NULL);
  return call;
}

static void end_call(const struct call *call) {
  thread = call->outer;
  batches_tidy();
  bool is_side_call = has_initialised || call->place->marks & PLACE_KERAS_LOOP;
  if (!origin_is_differentiating())
    agent_progress(is_side_call ? AGENT_SIDE_CALL_ENDS : AGENT_CALL_ENDS, NULL);
}

/* As in tfdbg, each run stands apart, or a tensor's name would mean two things in one step. */
static void end_session_run(const struct call *call) {
  thread = call->outer;
  agent_progress(has_initialised ? AGENT_SIDE_CALL_ENDS : AGENT_STEP_ENDS, NULL);
}

TF_INTERPOSE(void, execute, "TFE_Execute",
             (void *op, tf_handle **results, int *count, tf_status *status)) {
  if (!tf_watching()) {
    real_execute()(op, results, count, status);
    return;
  }
  tf_status ignored = tf.ok;
  const char *name = tf.TFE_OpGetName(op, &ignored);
  if (starts_with(name, "__")) {
    struct function *function = function_named(bytes_of(name));
    library_note_call(op);
    if (options_get()->unfuse)
      tf.TFE_OpSetAttrBool(op, "_XlaMustCompile", false);
    struct call call = begin_call(function ? function : &unknown_function, NULL);
    real_execute()(op, results, count, status);
    end_call(&call);
    return;
  }
  struct thread_calls outer = thread;
  struct origin origin = outer.announced ? *outer.announced : origin_here();
  atomic_store_explicit(&op_kind_named(name)->latest_eager_call, origin.place,
                        memory_order_release);
  thread = (struct thread_calls){.eager = &origin};
  real_execute()(op, results, count, status);
  thread = outer;
}

TF_INTERPOSE(void, run_session, "TF_SessionRun",
             (void *session, void *options, void *feeds, void *fed_values, int feed_count,
              void *fetches, struct tf_c_tensor **fetched_values, int fetch_count, void *targets,
              int target_count, void *metadata, tf_status *status)) {
  bool watching = tf_watching();
  struct function *graph = function_of_session(session);
  struct call call = watching ? begin_call(graph, graph) : (struct call){0};
  real_run_session()(session, options, feeds, fed_values, feed_count, fetches, fetched_values,
                     fetch_count, targets, target_count, metadata, status);
  if (!watching)
    return;
  for (int i = 0; i < fetch_count && tf.TF_GetCode(status) == 0; i++)
    if (fetched_values[i] &&
        sink_read_by_python(AGENT_SINK_OUTPUT, "Session.run", fetched_values[i]) == AGENT_STOP)
      python_raise_if_main_thread(agent_stop_message());
  end_session_run(&call);
}

TF_INTERPOSE(void, make_callable,
             "_ZN10tensorflow22TF_SessionMakeCallableEP10TF_SessionPK9TF_BufferPlP10TSL_Status",
             (void *session, void *options, int64_t *handle, tf_status *status)) {
  struct thread_calls outer = thread;
  thread.instantiating = function_of_session(session);
  real_make_callable()(session, options, handle, status);
  thread = outer;
}

TF_INTERPOSE(tf_status *, run_callable,
             "_ZN10tensorflow13DirectSession11RunCallableElRKSt6vectorINS_6TensorESaIS2_EEPS4_PNS_"
             "11RunMetadataE",
             (tf_status * result, void *session, int64_t handle, void *feeds, void *fetches,
              void *metadata)) {
  bool watching = tf_watching();
  struct call call = watching ? begin_call(&unknown_function, NULL) : (struct call){0};
  real_run_callable()(result, session, handle, feeds, fetches, metadata);
  if (watching)
    end_session_run(&call);
  return result;
}

/* A kernel does not know its function. But CreateItem makes all of a function's kernels, either
 * just after it gets its handle or just after that handle is looked up, on the same thread. */

static uint64_t handle_key(const void *runtime, uint64_t handle) {
  return hash_combine(hash_combine(0, (uintptr_t)runtime), handle);
}

TF_INTERPOSE(uint64_t, add_handle,
             "_ZN10tensorflow29ProcessFunctionLibraryRuntime9AddHandleE" TF_MANGLED_STRING "S8_m",
             (void *runtime, const struct tf_string *key, void *device, uint64_t local_handle)) {
  uint64_t handle = real_add_handle()(runtime, key, device, local_handle);
  if (!tf_watching())
    return handle;
  struct function *function = NULL;
  /* An eager op runs as a function of that one op. */
  if (!starts_with(key->data, "__wrapped_") &&
      !(function = function_named((struct tf_bytes){key->data, key->length})))
    function = &unknown_function;
  registry_put(FUNCTION_BY_HANDLE, handle_key(runtime, handle), function);
  thread.of_latest_handle = function;
  return handle;
}

TF_INTERPOSE(uint64_t, get_handle,
             "_ZNK10tensorflow29ProcessFunctionLibraryRuntime17GetHandleOnDeviceE" TF_MANGLED_STRING
             "mb",
             (void *runtime, void *device, uint64_t handle, bool multi_device)) {
  thread.of_latest_handle = registry_find(FUNCTION_BY_HANDLE, handle_key(runtime, handle));
  return real_get_handle()(runtime, device, handle, multi_device);
}

TF_INTERPOSE(tf_status *, create_item,
             "_ZN10tensorflow26FunctionLibraryRuntimeImpl10CreateItemEPPNS0_4ItemE",
             (tf_status * result, void *runtime, void *item)) {
  struct thread_calls outer = thread;
  thread.instantiating = thread.of_latest_handle;
  real_create_item()(result, runtime, item);
  thread = outer;
  return result;
}
