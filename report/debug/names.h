/* How ops and tensors are named at the prompt: `loss/log`, `loss/log:0` for an output,
 * `loss/log:in0` for an input, `#120` for any op by its id, `@origin`, and the program's own names.
 */
#ifndef REPORT_DEBUG_NAMES_H
#define REPORT_DEBUG_NAMES_H

#include "report/debug/session.h"

/* These last as TEXT_OF's strings do. */
const char *node_name(const struct session *session, const struct traced_op *op);
const char *tensor_name(const struct session *session, struct tensor tensor);
/* "train.py:12" */
const char *node_place(struct session *session, const struct traced_op *op);
const char *node_type(const struct session *session, const struct traced_op *op);
/* What the program calls it, or "". */
const char *tensor_label(struct session *session, struct tensor tensor);

/* The output that an input reads, if the trace has it. */
bool tensor_source(struct session *session, struct tensor input, struct tensor *output);

/* An empty name means the focus. `repeat` picks among ops of one name. `@origin` brings its step
 * into view. A node may have no output, so find_node leaves the slot unchecked if none is named. */
bool find_node(struct session *session, const char *name, size_t length, uint64_t repeat,
               struct tensor *tensor);
bool find_tensor(struct session *session, const char *name, size_t length, uint64_t repeat,
                 struct tensor *tensor);
/* The tensor of its op that a finding is about. */
struct tensor tensor_of_origin(const struct traced_op *op, const struct finding *origin);

#endif
