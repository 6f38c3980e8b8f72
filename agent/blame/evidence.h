/* What an op's operands held at an origin. They will be gone by the time it turns out to matter. */
#ifndef AGENT_BLAME_EVIDENCE_H
#define AGENT_BLAME_EVIDENCE_H

#include "agent/blame/types.h"

/* Shapes and the first bad element are always noted. Counts and snapshots cost a pass over each
 * operand, which is paid from `allowance`, in bytes; NULL allows none. Returns NULL if memory has
 * run out. */
struct evidence *evidence_gather(const struct agent_op *op, const struct sighting *sighting,
                                 int64_t *allowance);
void evidence_free(struct evidence *evidence);
/* From now on its snapshots stay, and may be read without the lock, until evidence_drop. */
void evidence_pin(struct evidence *evidence);
void evidence_drop(struct evidence *evidence);

/* Reads the element of `input` that an elementwise op used for `output` at `index`. */
bool operand_element(const struct agent_op *op, const struct agent_view *input,
                     const struct agent_view *output, const int64_t *index,
                     int64_t input_index[MAX_RANK], double *value);

#endif
