/* A board is the agent's place in one CUDA context: the scan kernel, and the host memory through
 * which its verdicts come back. */
#ifndef AGENT_CUDA_BOARDS_H
#define AGENT_CUDA_BOARDS_H

#include "agent/cuda/driver.h"
#include "agent/cuda/scan_job.h"

#include <stdatomic.h>
#include <stddef.h>

struct board {
  CUcontext context;
  unsigned long long context_id;
  atomic_bool is_broken; /* no more verdicts will come */
  CUfunction scan_few, scan_many;
  uint32_t processors;
  struct scan_places on_device, on_host; /* the second lacks what is in device memory */
  /* Counts of cards, which are dealt and returned in the same order. */
  uint64_t dealt;
  _Atomic uint64_t returned;
};

/* That of the current context, made if need be. NULL, with a warning, if there can be none. */
struct board *board_of_context(CUcontext context);
void boards_give_up(CUcontext context);

#endif
