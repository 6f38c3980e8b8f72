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

/* The op lasts until the visitor returns. */
typedef void op_visitor(const struct traced_op *op, void *context);

/* Visits the ops and passes over other events. Returns false if the chunk is not valid to its end.
 */
bool events_visit_ops(const struct chunk_header *header, const uint8_t *records, op_visitor *visit,
                      void *context);

#endif
