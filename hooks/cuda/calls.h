/* Reports what the host has asked of the driver. */
#ifndef HOOKS_CUDA_CALLS_H
#define HOOKS_CUDA_CALLS_H

#include "agent/api/device.h"
#include "agent/api/events.h"

#include <cuda.h>

/* False for a call of the agent's, or one inside a call that is being reported. */
bool cuda_call_is_hosts(void);
/* Work that no op accounts for may change any memory. */
void cuda_call_flush_unless_in_op(void);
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
/* Tells it from those that had its handle before. */
uint64_t cuda_kernel_key(CUfunction kernel);
/* Its name as its author wrote it, or 0 for a kernel of NCCL's, which is part of a collective. */
agent_name cuda_kernel_op_name(CUfunction kernel);

/* NULL if the driver lacks it. */
void *cuda_driver_function(const char *name);

/* The ordinal of the current context's device. */
uint32_t cuda_call_current_device(void);

#endif
