/* Checks what torch.save and safetensors write. */
#ifndef HOOKS_TORCH_SAVING_H
#define HOOKS_TORCH_SAVING_H

#include <stdbool.h>

/* Needs the GIL. safetensors may be imported at any time, so call it at every import. */
void saving_watch(void);

#endif
