#include "agent/base/recording.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/trace/frame.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct settings settings;
struct recording recording;
static struct totals early_totals;
struct totals *process_totals = &early_totals;

void recording_take_options(void) {
  const struct options *options = options_get();
  settings = (struct settings){
      .check_mode = options->check_numerics,
      .scans_all = options->check_numerics != CHECK_OFF && options->scan != SCAN_SINKS,
      .guards = options->scan == SCAN_GUARD && options->check_numerics != CHECK_STRICT,
      .logs_ops = log_verbosity("dispatch") > 0 || options->log_device_placement,
      .watches = options->hash || *options->watch || *options->filter || *options->debug_socket,
      .late_devices = 1 << DEVICE_CUDA | options->late_cpu << DEVICE_CPU,
      .steps = options->steps,
  };
  if (!getcwd(recording.directory, sizeof recording.directory))
    recording.directory[0] = '\0';
  launch_identify(&recording.launch, options, program_invocation_short_name);
}

const char *recording_shown_folder(void) {
  return path_inside(recording.launch.folder, recording.directory);
}

void recording_reset_totals(uint64_t step) {
  recording.inherited_ops = last_op_id();
  memset(&early_totals, 0, sizeof early_totals);
  early_totals.steps = step;
  process_totals = &early_totals;
}
