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
  uint32_t device_index;
  atomic_bool is_broken;  /* no more results will come */
  atomic_bool has_failed; /* because a kernel has */
  CUfunction scan_few, scan_many;
  uint32_t processors;
  struct scan_memory on_device, on_host; /* the second lacks what is in device memory */
  uint32_t *switches;                    /* in device memory */
  atomic_bool switch_is_taken[SCAN_SWITCHES];
  /* Counts of slots. The thread that judges keeps the length of each run that came back early. */
  _Atomic uint64_t reserved, returned;
  uint16_t early_returns[SCAN_SLOTS];
};

/* The one that the host last used on the device, which takes no question to the driver. Failing
 * that it is made, or NULL with a warning. */
struct scan_context *scan_context_for(uint32_t device_index);

/* Runs `work` with the scanner's context current. Returns false, without that, if the host has
 * moved to another context. */
bool scan_context_run(struct scan_context *scanner, void (*work)(struct scan_context *, void *),
                      void *argument);

/* Like driver_check, and a failure ends the scanner. */
bool scan_context_check(struct scan_context *scanner, CUresult result, const char *call);
#define SCANNER_CALL(scanner, name, ...)                                                           \
  scan_context_check(scanner, driver.name(__VA_ARGS__), #name)

#endif
