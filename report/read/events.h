/* Decodes the events of an ops chunk. */
#ifndef REPORT_READ_EVENTS_H
#define REPORT_READ_EVENTS_H

#include "common/base/kinds.h"
#include "common/trace/trace_format.h"
#include "common/trace/values_event.h"
#include "report/base/memory.h"

struct traced_tensor {
  enum dtype dtype;
  enum device_type device;
  uint32_t device_index, rank;
  int64_t shape[MAX_RANK];
  uint64_t producer; /* of an input: an op's id, or 0 */
  uint32_t producer_slot;
  enum knowledge knowledge; /* of an output, as are the rest */
  unsigned classes;
  bool is_alias, is_state;
  float absmax;
  /* From a values event, and set only in an op_list. */
  uint32_t label;
  bool is_dumped, has_fingerprint;
  struct fingerprint fingerprint;
};

struct traced_op {
  uint64_t id, step, start_ns, duration_ns;
  uint32_t thread, name, forward_name, site, scope;
  enum phase phase;
  uint32_t input_count, output_count;
  uint64_t omitted;              /* tensors that did not fit the record */
  struct traced_tensor *tensors; /* the inputs, then the outputs */
  /* Since format 3. */
  enum region_state region;
  uint32_t scalar_count;
  double scalars[EVENT_MAX_SCALARS];
  struct collective collective;
  /* Since format 4. */
  bool is_in_graph;
  uint32_t node; /* its own name there, or 0 */
};

/* Some of the dataset's indices for a step's batch, from position `first` on. */
struct traced_samples {
  uint64_t step, first;
  uint32_t count;
  int64_t indices[EVENT_MAX_SAMPLES];
};

/* What a late scan found. Of `output`, only the health and the maximum are set. */
struct traced_verdict {
  uint64_t op_id;
  uint32_t output_slot;
  struct traced_tensor output;
};

struct traced_memory {
  bool is_freed;
  enum device_type device;
  uint32_t device_index;
  uint64_t bytes;
  uint64_t producer; /* of what is freed: an op's id, or 0 */
  uint32_t producer_slot;
  uint32_t thread;
};

/* A call to a GPU's driver, or the work that came of one. */
struct traced_device_work {
  bool is_call;
  enum device_work kind;
  uint32_t thread, name, site, device_index, correlation;
  uint64_t op_id, stream, bytes, start_ns, duration_ns;
  uint32_t grid[3], block[3];
};

struct traced_scope {
  uint32_t thread, name;
  bool begins;
  uint64_t time_ns;
};

/* What a callback gets lasts until it returns. Any may be NULL. */
struct event_visitor {
  void (*op)(const struct traced_op *op, void *context);
  void (*verdict)(const struct traced_verdict *verdict, void *context);
  void *context;
  void (*values)(const struct values_event *event, void *context);
  void (*memory)(const struct traced_memory *memory, void *context);
  void (*device_work)(const struct traced_device_work *work, void *context);
  void (*scope)(const struct traced_scope *scope, void *context);
  void (*samples)(const struct traced_samples *samples, void *context);
};

static inline struct traced_tensor *op_outputs(const struct traced_op *op) {
  return op->tensors + op->input_count;
}

/* Gives an output what a late scan found. */
void op_take_verdict(const struct traced_op *op, const struct traced_verdict *verdict);

/* Returns false if the chunk is not valid to its end. */
bool events_visit(const struct chunk_header *header, const uint8_t *records,
                  struct event_visitor visitor);

#endif
