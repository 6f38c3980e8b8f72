/* The GPU's own timings, through CUPTI. */
#ifndef HOOKS_CUDA_CUPTI_H
#define HOOKS_CUDA_CUPTI_H

/* Only the first call acts. If CUPTI cannot be had, it warns. */
void cupti_start(void);

#endif
