/* A scanner is the agent's place in one CUDA context: the scan kernel, and the host memory through
 * which its results come back. */
#ifndef AGENT_DEVICE_CUDA_CONTEXTS_H
#define AGENT_DEVICE_CUDA_CONTEXTS_H

#include "agent/device/cuda/driver.h"
#include "agent/device/cuda/scan_job.h"

#include <stdatomic.h>
#include <stddef.h>

struct scan_context {
  CUcontext context;
  unsigned long long context_id;
  atomic_bool is_broken; /* no more results will come */
  CUfunction scan_few, scan_many;
  uint32_t processors;
  struct scan_memory on_device, on_host; /* the second lacks what is in device memory */
  /* Counts of slots, which are reserved and returned in the same order. */
  uint64_t reserved;
  _Atomic uint64_t returned;
};

/* That of the current context, made if need be. NULL, with a warning, if there can be none. */
struct scan_context *scan_context_of(CUcontext context);
void scan_contexts_give_up(CUcontext context);

#endif
