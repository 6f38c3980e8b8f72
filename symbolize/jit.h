/* Names code that was compiled at run time, through the list that compilers keep for debuggers. */
#ifndef SYMBOLIZE_JIT_H
#define SYMBOLIZE_JIT_H

#include "common/base/text.h"

/* Adds the name of the function at `address`, if the library that holds `caller` has listed it. */
bool jit_add_name(struct text *name, const void *address, const void *caller);

#endif
