/* The files of one process, kept under TFC_MAX_SIZE. No descriptor stays open, since the host may
 * close or reuse any. The first failure prints a warning; later ones are only counted. Callers
 * hold LOCK_TRACE. */
#ifndef AGENT_TRACE_STORE_H
#define AGENT_TRACE_STORE_H

#include "common/settings/launch.h"
#include "common/trace/trace_format.h"
#include "common/values/npy.h"

/* Makes this process's folder. If that fails, every later write fails quietly. */
void store_open(const struct launch *launch);
/* The absolute path of this process's folder, or NULL if there is none. */
const char *store_folder(void);

struct chunk {
  enum stream stream;
  uint32_t thread;
  uint64_t sequence;
  const void *records;
  uint32_t bytes;
  uint32_t ops;
  bool vital; /* written even past the cap, and synced to the disk */
};
bool store_chunk(const struct chunk *chunk);

/* About how many folders this launch had on this machine as the store opened. */
uint64_t store_roster_length(void);

/* Spares the files that hold the ops from this step up to now. Such files may fill a quarter of the
 * cap. */
void store_keep_step(uint64_t step);

/* Adds one slot's worth to the live file and maps it. Returns NULL if it cannot be had. */
void *store_map_live(size_t bytes);
void store_remove_live(void);

/* The operands of findings may take a quarter of the cap, and watched tensors half. */
bool store_has_room_for_operand(uint64_t bytes);
bool store_has_room_for_watched(uint64_t bytes);
/* Writes `folder`/`name` inside this process's folder. Ask for room first. */
bool store_tensor(const char *folder, const char *name, const struct npy_file *tensor);

/* In a forked child: lets go of the parent's files. */
void store_forget(void);

#endif
