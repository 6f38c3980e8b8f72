/* The one table of options. It drives the TFC_* variables, the flags of `tfc run` and --help. */
#ifndef COMMON_SETTINGS_OPTIONS_H
#define COMMON_SETTINGS_OPTIONS_H

#include "common/base/text.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum check_mode { CHECK_REPORT, CHECK_STOP, CHECK_STRICT, CHECK_OFF };
enum scan_mode { SCAN_ALL, SCAN_SINKS, SCAN_GUARD };

#define OPTION_MAX_VMODULES 32
#define OPTION_MIN_MAX_SIZE 64000

struct step_window {
  uint64_t first, last; /* inclusive */
};

struct vmodules {
  struct {
    char pattern[48];
    int level;
  } rules[OPTION_MAX_VMODULES];
  size_t count;
};

struct options {
  char dir[PATH_MAX];
  char run_id[PATH_MAX];
  int check_numerics; /* enum check_mode */
  int scan;           /* enum scan_mode */
  struct step_window steps;
  uint64_t max_size;
  uint64_t keep_size;
  int keep_processes;
  uint64_t save_size;
  uint64_t replay_size;
  struct vmodules vmodule;
  int min_log_level;
  int max_vlog_level;
  bool log_device_placement;
  bool signal_handler;
  bool trap;
  bool unfuse;
  bool cupti, nvtx;
  bool hash;
  bool late_cpu, jax_queue;
  char watch[PATH_MAX], filter[PATH_MAX]; /* as typed */
  char debug_socket[PATH_MAX];
  char user_packages[PATH_MAX]; /* names separated by commas, as typed */
};

struct option {
  const char *variable; /* "TFC_MAX_SIZE" */
  const char *flag;     /* "max-size" */
  const char *value_name;
  const char *fallback; /* the default, spelled as a user would */
  const char *expected; /* completes "expected ..." */
  const char *help;
  bool (*parse)(const char *value, void *field);
  size_t offset;
};

extern const struct option option_table[];
extern const size_t option_count;

/* The options of this process, read from the environment on first use. */
const struct options *options_get(void);
/* Changes them, for an agent that `tfc attach` has loaded. */
void options_replace(char *const *environment);
/* One line for each variable that options_get() could not use. */
const char *options_complaints(void);

/* Fills `options` from a NAME=VALUE list. A bad value leaves the default and adds a line to
 * `complaints`, as does an unknown TFC_* name. */
void options_parse(struct options *options, char *const *environment, struct text *complaints);
/* Returns false, changing nothing, if the value is not valid. */
bool option_set(const struct option *option, const char *value, struct options *options);
/* Whether the option may be given as a bare flag. */
bool option_is_switch(const struct option *option);

#endif
