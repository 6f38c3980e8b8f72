/* Go's linker leaves a note in each program and library. */
#ifndef HOOKS_FPTRAP_GO_H
#define HOOKS_FPTRAP_GO_H

#include <stdbool.h>

bool go_is_loaded(void);

#endif
