/* Whose code a Python file is: the user's, a library's, or the framework's and Python's own. */
#ifndef HOOKS_KIT_ROLES_H
#define HOOKS_KIT_ROLES_H

#include "common/base/kinds.h"

enum frame_role python_role_of(const char *file);

/* Files under the first `length` bytes of `path` belong to a framework, even if they lie outside
 * site-packages. Call with the GIL held. */
void python_add_system_folder(const char *path, size_t length);

#endif
