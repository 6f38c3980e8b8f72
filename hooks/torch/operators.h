/* What an operator does with its arguments, from its schema and its name. */
#ifndef HOOKS_TORCH_OPERATORS_H
#define HOOKS_TORCH_OPERATORS_H

#include "agent/api/events.h"
#include "hooks/torch/library.h"

enum argument_use {
  ARGUMENT_READ = 1 << 0,
  ARGUMENT_WRITTEN = 1 << 1,
  ARGUMENT_NUMBER = 1 << 2,    /* a Scalar or float: an operand, unlike a size or a dimension */
  ARGUMENT_STATISTIC = 1 << 3, /* a running statistic, written though the schema does not say so */
  ARGUMENT_IS_TRAINING = 1 << 4, /* the switch that decides whether it is */
  ARGUMENT_ACCUMULATES = 1 << 5, /* a switch that turns selecting into summing */
  ARGUMENT_GROUP = 1 << 6,       /* a process group, or its name */
};

enum operator_role {
  ROLE_ORDINARY,
  ROLE_ALLOCATES,      /* empty */
  ROLE_RESIZES,        /* may allocate */
  ROLE_BRINGS_IN,      /* the first sight of values from a list or an array */
  ROLE_SETS_STORAGE,   /* or of those from a file or another process */
  ROLE_INITIALISES,    /* overwrites its argument with a constant or noise: not an update */
  ROLE_COPIES,         /* an update, unless it loads a checkpoint */
  ROLE_REINTERPRETS,   /* may view bytes as floats */
  ROLE_EXPORTS,        /* the program reads the values */
  ROLE_MAY_SEED,       /* backward() starts with it */
  ROLE_MAY_SCALE_LOSS, /* GradScaler.scale() ends with it */
  ROLE_COMPARES,       /* torch.distributions checks its arguments with it */
  ROLE_UPDATES_SCALE,
  ROLE_COLLATES,      /* may make a batch in a DataLoader's worker */
  ROLE_REPLACES_DATA, /* the only trace of `weight.data = ...` */
  ROLE_RECEIVES,      /* a collective whose results other ranks write */
  ROLE_WRAPS, /* its schema hides what it writes, so the ops inside it are watched instead */
};

struct operator_info {
  struct agent_op_type type;
  enum operator_role role;
  enum collective_kind collective;
  bool is_built_in;
  bool pairs_lists;   /* the nth tensors of its lists go together */
  bool takes_indices; /* its integer tensors are positions, not values */
  uint32_t argument_count, return_count;
  const char *name;
  uint8_t uses[];
};

/* Cached. NULL if memory ran out. */
const struct operator_info *operator_of(const struct record *record, const char *name,
                                        const void *schema);

/* From a name such as "SqrtBackward0". Cached. */
struct agent_op_type operator_type_of_node(const char *node);

#endif
