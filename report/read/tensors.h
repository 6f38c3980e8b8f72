/* The tensors that a run folder holds in full. */
#ifndef REPORT_READ_TENSORS_H
#define REPORT_READ_TENSORS_H

#include "common/filter/filter.h"
#include "common/values/npy.h"
#include "report/read/process.h"

/* These return false if the file is missing, is not as the agent writes it, or is over 4 GiB.
 * Otherwise the caller frees the data. `name` may not lead out of `folder`. */
bool tensor_read_file(struct dense *dense, const char *folder, const char *name);
bool tensor_read_watched(struct dense *dense, const struct process *process, struct tensor_key key);

/* As filters see an output, but for its values. `name` gets the text of its name. */
struct filter_subject tensor_subject(struct process *process, const struct traced_op *op,
                                     uint32_t slot, struct text name);

bool same_shape(const int64_t *a, uint32_t a_rank, const int64_t *b, uint32_t b_rank);
/* "float32[128, 10]" */
void text_add_tensor_type(struct text *text, const struct traced_tensor *tensor);
/* "absmax 3.2", "has NaN, -Inf", or nothing if nothing is known. */
void text_add_health(struct text *text, const struct traced_tensor *tensor);

#endif
