/* Names, scopes and marks: what the program tells an observer. */
#ifndef RUNTIME_CORE_LABELS_H
#define RUNTIME_CORE_LABELS_H

#include "tfc_dispatch.h"

/* The lasting copy of "parent/name", or of "name" if `parent` is NULL. Equal texts give equal
 * pointers. NULL if memory ran out. */
const char *intern_path(const char *parent, const char *name);

/* NULL outside any name scope. */
const char *current_scope(void);

void notify(tfc_event event);

#endif
