/* The path of the nn.Module that is running, such as "encoder.layers.3.attn", and the names of its
 * parameters and buffers. A tree of modules is read once, with the GIL, just after its first op. */
#ifndef HOOKS_TORCH_MODULES_H
#define HOOKS_TORCH_MODULES_H

#include "agent/api/events.h"
#include "hooks/kit/frames.h"

bool modules_start(void);

/* The innermost module called from `frame` outwards; NULL if there is none. */
const py_object *module_at(struct python_frame frame);
/* 0 until the module has been read. A module with no parent goes by its class's name. It is
 * `in_model` if it or a parent has weights, and it is no metric. */
agent_name module_path(const py_object *module, bool *in_model);
/* The same for a module that has been read. Needs the GIL. */
const char *module_path_text(const py_object *module);

/* Tells it from every other module there has been; 0 until it has been read. Needs the GIL. */
uint64_t module_serial(const py_object *module);

/* Reads the modules on this thread's stack that are new. Needs the GIL. */
void modules_read_running(void);
/* The same for one module, as a root. */
void modules_read(py_object *module);
/* Reads the innermost one's parameters again, as they have moved or are new. Needs the GIL. */
void modules_reread_innermost(void);

/* A storage that was a module's buffer has died, so the buffer may have been rebound. Needs no GIL.
 */
void modules_note_dead_buffer(const void *storage);

/* The same for every module. FSDP shows a module's shards only while it is not running. */
void modules_reread_all(void);

#endif
