/* What a hook says of a kind of op. */
#ifndef AGENT_API_OP_TYPES_H
#define AGENT_API_OP_TYPES_H

#include "agent/api/names.h"

/* The arithmetic of an op, for explaining a fault. Operands count in order: the input views,
 * then the scalars. */
enum agent_family {
  AGENT_FAMILY_OTHER,
  AGENT_FAMILY_ADD,
  AGENT_FAMILY_SUB,
  AGENT_FAMILY_MUL,
  AGENT_FAMILY_DIV,
  AGENT_FAMILY_RECIPROCAL,
  AGENT_FAMILY_LOG,
  AGENT_FAMILY_LOG1P,
  AGENT_FAMILY_EXP,
  AGENT_FAMILY_SQRT,
  AGENT_FAMILY_RSQRT,
  AGENT_FAMILY_POW,
  AGENT_FAMILY_SQUARE,
  AGENT_FAMILY_INVERSE_TRIG, /* acos, asin, atanh: defined on [-1, 1] */
  AGENT_FAMILY_CAST,
  AGENT_FAMILY_MATMUL, /* convolutions too */
  AGENT_FAMILY_SUM,
  AGENT_FAMILY_MEAN,
  AGENT_FAMILY_NORM,      /* a Euclidean length or a standard deviation */
  AGENT_FAMILY_NORMALIZE, /* layer, batch and group norm */
  AGENT_FAMILY_SOFTMAX,   /* log-softmax and attention too */
  AGENT_FAMILY_CROSS_ENTROPY,
  AGENT_FAMILY_LOOKUP,          /* a gather that gives NaN for an index that is out of range */
  AGENT_FAMILY_ADD_QUOTIENT,    /* a + b / c, which in an optimizer is an adaptive update */
  AGENT_FAMILY_UPDATE,          /* a plain optimizer step */
  AGENT_FAMILY_ADAPTIVE_UPDATE, /* one that divides by sqrt(v) + eps */
};

enum agent_op_trait {
  /* Each output element comes from the inputs at its own index, broadcast as in NumPy. */
  AGENT_OP_ELEMENTWISE = 1 << 0,
  /* Each output element is zero, a scalar argument or, up to sign, an input element of the same
   * type. With clean inputs the scan is skipped. */
  AGENT_OP_SELECTS = 1 << 1,
  /* A stretch of work that cannot be seen op by op, such as a compiled graph. */
  AGENT_OP_REGION = 1 << 2,
  /* Part of multiplying the loss by a loss scale: an overflow here does not count against the loss.
   * The agent sets this itself on a product with an input whose role is AGENT_ROLE_LOSS_SCALE. */
  AGENT_OP_SCALES_LOSS = 1 << 3,
  /* Reads only the shapes of its inputs (zeros_like), or writes none of their values. */
  AGENT_OP_IGNORES_VALUES = 1 << 4,
  /* Was recorded for a backward pass, and may keep values for it that the hook cannot see. Read at
   * agent_op_end. */
  AGENT_OP_SAVES = 1 << 5,
  /* Part of a graph, which may update the weights before it has computed the step's loss. */
  AGENT_OP_UNORDERED = 1 << 6,
  /* With ELEMENTWISE, the op's whole formula, from which an output may be known to be finite. */
  AGENT_OP_MULTIPLIES = 1 << 7, /* the product of its operands, or the square of a single one */
  AGENT_OP_ADDS = 1 << 8,       /* its first operand, plus or minus the product of the others */
  AGENT_OP_BLENDS = 1 << 9,     /* a + (b - a) * c */
  AGENT_OP_DIVIDES = 1 << 10,   /* a / b, perhaps rounded to a whole number */
  /* agent_host.describe reads its inputs, so they are retained whatever their size. */
  AGENT_OP_NEEDS_INPUTS = 1 << 11,
  /* Part of a model, so a bad value that it passes on may be a ruined prediction. */
  AGENT_OP_IN_MODEL = 1 << 12,
  /* May be part of training, for a host that cannot say SAVES. The agent sets it under a tape. */
  AGENT_OP_TAPED = 1 << 13,
  AGENT_OP_IS_LOSS = 1 << 14,     /* part of a loss function */
  AGENT_OP_DECIDES = 1 << 15,     /* picks by its input's values: argmax, top-k, sort, sampling */
  AGENT_OP_TESTS = 1 << 16,       /* asks whether its inputs are finite */
  AGENT_OP_CLAMPS = 1 << 17,      /* may put a finite bound in place of an Inf */
  AGENT_OP_VALIDATES = 1 << 18,   /* fails if an input is not finite */
  AGENT_OP_COPIES = 1 << 19,      /* its output is a copy or a cast of its last input */
  AGENT_OP_STARTS_PASS = 1 << 20, /* the agent's own: the first op of a forward pass in training */
  /* Part of a replay. That goes without saying on the thread of an agent_replay. */
  AGENT_OP_IN_REPLAY = 1 << 21,
  /* With IN_REPLAY: its output is a copy that stands in for its input, so findings leave it out. */
  AGENT_OP_STANDS_IN = 1 << 22,
  AGENT_OP_RAISED = 1 << 23, /* the agent's own: it failed in the replay of a region */
  /* Writes only memory that it allocates, so the scans of earlier ops may wait behind it. */
  AGENT_OP_FUNCTIONAL = 1 << 24,
  /* May do no work on its device, as a view does. Nothing then keeps an input's memory in place for
   * a scan on the op's stream, so an input that is new to the agent is left to a later op. */
  AGENT_OP_MAY_ALIAS = 1 << 25,
  /* Changes a few elements of its first input, in place: with SELECTS to elements of its other
   * operands, and otherwise by adding those, perhaps times a scalar. */
  AGENT_OP_SCATTERS = 1 << 26,
  AGENT_OP_IS_KERNEL = 1 << 27, /* the agent's own: a launch outside any op */
  /* Of a backward region: its outputs may hold gradients from outside it too, added out of sight.
   */
  AGENT_OP_ACCUMULATES = 1 << 28,
  /* Of a region: its agent_replay runs the program's own code, which needs the calling thread. */
  AGENT_OP_REPLAYS_HERE = 1 << 29,
  AGENT_OP_REORDERS = 1 << 30, /* a row of its output may come from any row of an input */
};

struct agent_op_type {
  agent_name name;
  enum agent_family family;
  uint32_t traits;
};

#endif
