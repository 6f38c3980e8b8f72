/* What every part of the agent may know of the recording in this process. */
#ifndef AGENT_BASE_RECORDING_H
#define AGENT_BASE_RECORDING_H

#include "common/base/kinds.h"
#include "common/settings/launch.h"
#include "common/trace/trace_format.h"

/* The options that every op consults. */
struct settings {
  enum check_mode check_mode;
  bool scans_all; /* checking is on, and not for sinks only */
  bool guards;    /* most steps are to be observed as little as possible */
  bool logs_ops;
  bool watches;         /* see watch/watch.h */
  uint8_t late_devices; /* a bit for each type of device whose scans answer late */
  struct step_window steps;
};
extern struct settings settings;

static inline bool device_is_late(enum device_type device) {
  return settings.late_devices >> device & 1;
}

struct recording {
  struct launch launch;
  char directory[PATH_MAX]; /* the working directory at the start */
  _Atomic uint32_t rank, world_size;
  _Atomic int exit_status; /* once the process is ending */
  uint64_t inherited_ops;  /* op ids carry on from the parent's after a fork */
};
extern struct recording recording;

/* Kept in the live file once there is one, so that a killed process leaves its last counts. */
extern struct totals *process_totals;

static inline uint64_t last_op_id(void) {
  return recording.inherited_ops + process_totals->ops_seen;
}

/* Fills in the settings, the launch and the directory. */
void recording_take_options(void);
/* The run folder, as seen from the directory. */
const char *recording_shown_folder(void);
/* Starts the totals again, in ordinary memory. Op ids go on, and steps start from `step`. */
void recording_reset_totals(uint64_t step);

#endif
