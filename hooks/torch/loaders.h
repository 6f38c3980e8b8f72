/* Gives the agent each batch of a DataLoader, with its samples' indices in the dataset. */
#ifndef HOOKS_TORCH_LOADERS_H
#define HOOKS_TORCH_LOADERS_H

#include <stdbool.h>

/* Needs the GIL. Returns true once its patches are in place. */
bool loaders_watch(void);

#endif
