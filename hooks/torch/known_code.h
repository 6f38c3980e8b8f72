/* Functions of PyTorch's Python half whose frames say what an op is for. */
#ifndef HOOKS_TORCH_KNOWN_CODE_H
#define HOOKS_TORCH_KNOWN_CODE_H

#include "hooks/kit/frames.h"
#include "hooks/kit/objects.h"

enum known_code {
  KNOWN_CODE_MODULE_CALL,     /* its first variable is the module */
  KNOWN_CODE_LOAD_STATE,      /* gives a module's state a first value */
  KNOWN_CODE_LOAD_FILE,       /* torch.load */
  KNOWN_CODE_SEED_BACKWARD,   /* calls ones_like(loss) */
  KNOWN_CODE_JACOBIAN,        /* seeds a backward pass from what is no loss */
  KNOWN_CODE_SCALE_LOSS,      /* multiplies the loss by the loss scale */
  KNOWN_CODE_OPTIMIZER_STEP,  /* its variables start with `args` and `kwargs` */
  KNOWN_CODE_WORKER_LOOP,     /* runs a DataLoader's worker */
  KNOWN_CODE_CHECK_ARGUMENTS, /* of a distribution */
  KNOWN_CODE_CHECK_SAMPLE,
  KNOWN_CODE_TENSOR_TYPE, /* not code, but the base of all tensor classes */
  KNOWN_CODE_COUNT,
};

/* Looks in the modules imported so far. Needs the GIL. Returns true once all are found. */
bool known_code_find(void);
/* Tells the agent what goes unwatched for want of one of these. */
void known_code_report_missing(void);

/* NULL if it was not found. */
py_object *known_code(enum known_code which);
/* Finds the calling thread's innermost frame that runs that code. */
bool known_code_frame(enum known_code which, struct python_frame *frame);
bool known_code_is_running(enum known_code which);
/* Whether the innermost frame is a constraint that torch.distributions is checking. */
bool known_code_is_validating(void);

#endif
