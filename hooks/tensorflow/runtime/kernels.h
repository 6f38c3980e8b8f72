/* What the hook works out about a kernel once, before it first runs. */
#ifndef HOOKS_TENSORFLOW_RUNTIME_KERNELS_H
#define HOOKS_TENSORFLOW_RUNTIME_KERNELS_H

#include "hooks/tensorflow/graph/functions.h"
#include "hooks/tensorflow/xla/scratch.h"

enum kernel_state { KERNEL_NEW, KERNEL_PREPARING, KERNEL_PREPARED };

/* What the two kernels of an automatic cluster share. */
struct cluster {
  const char *function;
  int constant_count;
  struct xla_call *_Atomic constants; /* from the one that compiles, for the one that runs */
};

struct kernel {
  const tf_kernel *address;
  struct function *function; /* NULL for an eager op */
  bool on_cpu, on_gpu;
  enum scratch_mode scratch_mode;
  _Atomic enum kernel_state state;
  atomic_bool announced; /* a constant's value has been shown to the agent */

  struct op_kind *kind;
  enum op_role role;
  struct agent_op_type type; /* as reported: the op to blame, if the kernel stands for several */
  struct origin origin;      /* its place is `nowhere` unless the node is known */
  agent_site site;
  agent_name note;
  agent_name node_name;            /* in a session, whose user knows it by that */
  const struct node *node;         /* whose value the kernel computes; may be NULL */
  const struct function *compiled; /* by XLA; may be NULL */
  agent_name variable;             /* the name of the one that it makes or, in a session, writes */
  size_t chain_length;             /* of unary ops that end in `node`, if it stands for such */
  bool is_ambiguous;               /* only its input can tell which of those is at fault */
  bool folded_from_hazard;         /* a constant, but a non-finite value in it was computed */
  bool only_reads_variable;        /* and outputs it whole */
  bool takes_references;           /* to variables, in the manner of TensorFlow 1 */

  /* For replaying XLA. Each may be NULL. */
  const char *callee;
  struct cluster *cluster;
  struct xla_history *_Atomic history;

  /* Inputs and outputs past these counts are scratch space. */
  int input_limit, output_limit;
  int first_unwritten_output, first_dependent_output;
};

/* NULL if the kernel cannot be watched. `context` may be NULL for a kernel with no inputs. */
struct kernel *kernel_prepared(const tf_kernel *address, tf_context *context);

#endif
