/* Catches each graph that Dynamo hands to a back end. All but graphs_are_captured() needs the GIL.
 */
#ifndef HOOKS_TORCH_COMPILE_CAPTURE_H
#define HOOKS_TORCH_COMPILE_CAPTURE_H

#include "hooks/kit/api.h"

/* At each import. Returns false until the compiler has been imported. */
bool capture_watch(void);
/* If not, compiled code is known only by the records of its regions, and the user has been told. */
bool graphs_are_captured(void);

#endif
