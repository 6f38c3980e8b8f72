/* Checks a set of scan kernels against a plain reference, on seeded random views. It needs no test
 * library, so that it also builds for another processor. */
#ifndef TESTS_SCAN_TRIALS_H
#define TESTS_SCAN_TRIALS_H

#include "agent/tensor/kernels.h"

/* Returns how many views disagreed, and prints each. */
int scan_trials(const struct scan_kernels *kernels, enum dtype dtype, int count);

#endif
