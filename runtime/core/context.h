/* One call from the program into the library: where it came from, whether it has failed, and the
 * tensors that it has made.
 *
 * Internal functions return borrowed tensors, which the context keeps until it ends, and they pass
 * NULL on after a failure. So they nest as expressions, with no clean-up code. */
#ifndef RUNTIME_CORE_CONTEXT_H
#define RUNTIME_CORE_CONTEXT_H

#include "tfc.h"
#include "tfc_dispatch.h"

typedef struct context {
  const tfc_site *site;
  const char *function; /* "tfc_log_at" */
  const void *caller;
  const char *scope;
  const tfc_op_info *forward_op;
  tfc_phase phase;
  tfc_device device; /* for ops with no input, and for transfers */
  bool builds_graph;
  tfc_status status;
  tfc_tensor *temporaries;
} context;

/* Use these in the exported function itself, whose return address they take. RETURN_TENSOR is a
 * whole function body: `result` is an expression in `cx`, and must be a tensor that it makes. */
#define CONTEXT(site) context_begin(site, __func__, __builtin_return_address(0))
#define RETURN_TENSOR(site, result)                                                                \
  context call_context = CONTEXT(site), *cx = &call_context;                                       \
  return context_return(cx, result)

context context_begin(const tfc_site *site, const char *function, const void *caller);
/* Releases the temporaries. The context may be used again. */
tfc_status context_end(context *cx);
/* Ends the context and hands `result` to the program. */
tfc_tensor *context_return(context *cx, tfc_tensor *result);

/* Fails the call, and sets the thread's error if it has none. Both return NULL. */
__attribute__((format(printf, 3, 4))) void *fail(context *cx, tfc_status status, const char *format,
                                                 ...);
/* For a NULL argument, which usually stands for an earlier error. */
void *fail_on_null(context *cx, const char *what);

static inline bool need(context *cx, const void *pointer, const char *what) {
  if (!pointer)
    fail_on_null(cx, what);
  return pointer;
}

/* Zeroed memory for the library's own bookkeeping. */
void *allocate_record(context *cx, size_t bytes);

#endif
