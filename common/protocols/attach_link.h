/* What `tfc attach` calls in the agent that it has loaded into a process. python/tfc does too. */
#ifndef COMMON_PROTOCOLS_ATTACH_LINK_H
#define COMMON_PROTOCOLS_ATTACH_LINK_H

#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>

/* The number changes with anything in this file. */
#define ATTACH_ENTRY tfc_agent_attach_1
#define ATTACH_ENTRY_NAME "tfc_agent_attach_1"
#define ATTACH_MAX_SETTINGS 64

enum attach_outcome {
  ATTACH_DONE,
  ATTACH_WAS_PRELOADED,
  ATTACH_WAS_RECORDING,
  ATTACH_WAS_NOT_RECORDING,
  ATTACH_IS_BUSY,
};

struct attach_answer {
  uint32_t outcome;
  uint32_t calls_redirected; /* of the runtime and BLAS */
  atomic_bool has_python, is_ready;
  char folder[PATH_MAX], run_id[128];
};

/* `settings` holds NAME=VALUE strings and then an empty one. NULL ends the recording. */
const struct attach_answer *ATTACH_ENTRY(const char *settings);

#endif
