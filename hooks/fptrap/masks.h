/* A thread that blocks the traps' signals would be killed by its first trap. So they stay open, and
 * the host reads back the mask that it set. */
#ifndef HOOKS_FPTRAP_MASKS_H
#define HOOKS_FPTRAP_MASKS_H

void masks_keep_open(void);

#endif
