/* Decodes the events of an ops chunk. */
#ifndef REPORT_READ_EVENTS_H
#define REPORT_READ_EVENTS_H

#include "common/kinds.h"
#include "common/trace_format.h"
#include "report/memory.h"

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
};

struct traced_op {
  uint64_t id, step, start_ns, duration_ns;
  uint32_t thread, name, forward_name, site, scope;
  enum phase phase;
  uint32_t input_count, output_count;
  uint64_t omitted;              /* tensors that did not fit the record */
  struct traced_tensor *tensors; /* the inputs, then the outputs */
};

/* What a late scan found. Of `output`, only the health and the maximum are set. */
struct traced_verdict {
  uint64_t op_id;
  uint32_t output_slot;
  struct traced_tensor output;
};

/* What a callback gets lasts until it returns. Either may be NULL. */
struct event_visitor {
  void (*op)(const struct traced_op *op, void *context);
  void (*verdict)(const struct traced_verdict *verdict, void *context);
  void *context;
};

/* Passes over other events. Returns false if the chunk is not valid to its end. */
bool events_visit(const struct chunk_header *header, const uint8_t *records,
                  struct event_visitor visitor);

#endif
