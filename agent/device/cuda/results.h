/* Reads what the kernel has written in a batch's result slots. See struct backend. */
#ifndef AGENT_DEVICE_CUDA_RESULTS_H
#define AGENT_DEVICE_CUDA_RESULTS_H

#include "agent/device/backend.h"
#include "agent/device/cuda/contexts.h"

bool results_poll(struct scan_batch *batch);
void results_read(struct scan_batch *batch);
void results_release(const struct scan_batch *batch);

#endif
