/* Reports what the host has asked of the driver. */
#ifndef HOOKS_CUDA_CALLS_H
#define HOOKS_CUDA_CALLS_H

#include "agent/api/device.h"
#include "agent/api/events.h"

#include <cuda.h>

/* Brackets a driver call. False means that it is not the host's own, or is part of one that is
 * already being reported; then call nothing else. */
bool cuda_call_begin(void);
/* Reports it if `result` is success. `caller` is a return address that leads to the program. */
int cuda_call_end(int result, const void *caller, struct agent_device_call call);

/* From CUPTI, during a driver call. Returns whether that call is being reported. */
bool cuda_call_correlate(uint32_t correlation);

struct agent_device_call cuda_call_of_launch(CUfunction kernel, CUstream stream,
                                             const uint32_t grid[3], const uint32_t block[3]);
struct agent_device_call
cuda_call_of_configured_launch(CUfunction kernel, const CUlaunchConfig *config, CUstream stream);
struct agent_device_call cuda_call_of_graph(CUstream stream);
/* A kernel's handle may be reused once its module has been unloaded. */
void cuda_call_forget_kernels(void);

/* The ordinal of the current context's device. */
uint32_t cuda_call_current_device(void);

#endif
