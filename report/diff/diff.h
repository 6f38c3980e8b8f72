/* Finds the first op at which two processes part. */
#ifndef REPORT_DIFF_DIFF_H
#define REPORT_DIFF_DIFF_H

#include "report/read/op_index.h"
#include "report/read/tensors.h"

/* Two numbers agree if they are within `absolute` plus `relative` times the tensor's magnitude. */
struct tolerance {
  double relative, absolute;
  bool wants_same_bits; /* of tensors that have hashes */
};

enum difference { DIFFER_NOT, DIFFER_IN_ORDER, DIFFER_IN_SHAPE, DIFFER_IN_VALUES, DIFFER_IN_LOSS };

struct side {
  struct process *process;
  struct op_index index;
  struct op_cursor cursor;
  struct op_list step;        /* the ops being compared */
  const struct traced_op *op; /* where the runs part; NULL if this one has no such op */
};

/* How many outputs were compared in each way. */
struct coverage {
  uint64_t by_values, by_hash, by_maximum, by_nothing;
};

struct diff {
  struct side sides[2];
  struct tolerance tolerance;
  const struct filter *only; /* may be NULL */

  enum difference difference;
  uint64_t step, op_count;
  struct range steps;   /* whose ops both traces have */
  uint64_t cut_step;    /* in which one run was killed or stopped; UINT64_MAX if none was */
  bool crosses_devices; /* so views, and copies between devices, are passed over */
  struct coverage coverage;
  bool inputs_agree; /* the op is known to have had equal inputs */
  char explanation[1024];
};

/* Set the processes and the settings, and zero the rest. */
void diff_run(struct diff *diff);
void diff_free(struct diff *diff);

/* Compares two ops' outputs, which have the same shapes. If they differ, it says how. */
bool outputs_agree(const struct diff *diff, const struct traced_op *a, const struct traced_op *b,
                   struct coverage *coverage, struct text *how);
bool numbers_agree(struct tolerance tolerance, double a, double b, double magnitude);

#endif
