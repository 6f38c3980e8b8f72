/* A BLAS call as an op. */
#ifndef HOOKS_BLAS_OP_H
#define HOOKS_BLAS_OP_H

#include "hooks/blas/call.h"

/* Has `perform` make the call, and watches it unless it is a part of some other op. */
void blas_watch(const struct blas_call *call, const void *caller,
                void (*perform)(const struct blas_call *call, void *real), void *real);

#endif
