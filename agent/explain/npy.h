/* Saves the snapshots of an origin in NumPy's format. */
#ifndef AGENT_EXPLAIN_NPY_H
#define AGENT_EXPLAIN_NPY_H

#include "agent/blame/types.h"

/* Sets `file` and `keeping` on each operand of the finding that was saved. */
void npy_save_operands(struct finding *finding, const struct evidence *evidence);

/* Into the folder KIND-NUMBER, as much as TFC_SAVE_SIZE allows. Takes LOCK_BLAME. */
void npy_save_batch(struct finding *finding, const char *kind, struct batch_row place);

#endif
