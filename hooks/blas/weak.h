/* A program may test a weak reference to see whether it has a BLAS. With none, the loader binds
 * that to the agent, so it is set back to null. */
#ifndef HOOKS_BLAS_WEAK_H
#define HOOKS_BLAS_WEAK_H

/* The names that the agent exports. */
extern __attribute__((visibility("hidden"))) const char *const __start_tfc_blas[],
    *const __stop_tfc_blas[];

/* In the libraries that were loaded since the last call. Does nothing before the agent's
 * constructors. */
void weak_references_clear(void);

#endif
