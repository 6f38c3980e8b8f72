#ifndef RUNTIME_OPS_PARAMETER_H
#define RUNTIME_OPS_PARAMETER_H

#include "runtime/ops/ops.h"

/* Checks a list of parameters, and puts the context in the optimizer phase. */
bool begin_optimizing(context *cx, tfc_tensor *const *parameters, size_t count);

/* intern_path(), but running out of memory fails the context. */
const char *lasting_name(context *cx, const char *parent, const char *name);

#endif
