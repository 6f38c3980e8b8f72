#include "common/settings/options.h"

#include "common/base/kinds.h"
#include "common/settings/option_values.h"

#include <ctype.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#define FIELD(name) offsetof(struct options, name)
#define A_SWITCH "1 or 0"

const struct option option_table[] = {
    {"TFC_DIR", "dir", "DIR", "", "a path",
     "the run folder; by default a new one under ./tfc-runs/", parse_path, FIELD(dir)},
    {"TFC_RUN_ID", "run-id", "ID", "", "at most 100 characters",
     "tells one launch from another, and names the default folder", parse_run_id, FIELD(run_id)},
    {"TFC_CHECK_NUMERICS", "check-numerics", "MODE", "report", "report, stop, strict or off",
     "report findings, stop at the first, strict (stop at any NaN or Inf), or off",
     parse_check_mode, FIELD(check_numerics)},
    {"TFC_SCAN", "scan", "WHAT", "all", "all, guard or sinks",
     "guard checks a model's edges and reruns it on a fault; sinks finds no origin",
     parse_scan_mode, FIELD(scan)},
    {"TFC_STEPS", "steps", "A-B", "all", "a window such as 100-120, 100- or 100, or none",
     "trace ops only in these steps; every step is still checked", parse_step_window, FIELD(steps)},
    {"TFC_MAX_SIZE", "max-size", "SIZE", "256MB", "a size of 64KB or more, such as 500MB or 2GiB",
     "cap on the files of each process; the oldest ops go first", parse_size_cap, FIELD(max_size)},
    {"TFC_KEEP_PROCESSES", "keep-processes", "N", "64", "a number from 0 to 1000",
     "how many ended helpers, such as data loaders, keep their folders on a machine", parse_level,
     FIELD(keep_processes)},
    {"TFC_KEEP_SIZE", "keep-size", "SIZE", "1GB", "a size such as 100MB, or 0",
     "cap on those folders together; findings stay", parse_size, FIELD(keep_size)},
    {"TFC_SAVE_SIZE", "save-size", "SIZE", "16MB", "a size such as 100MB, or 0",
     "cap on the tensors kept for a finding", parse_size, FIELD(save_size)},
    {"TFC_REPLAY_SIZE", "replay-size", "SIZE", "2GB", "a size such as 8GB, or 0",
     "cap on the memory for replaying compiled code; 0 turns replays off", parse_size,
     FIELD(replay_size)},
    {"TFC_WATCH", "watch", "FILTER", "", "a filter of under 4,096 bytes",
     "save these tensors in full, such as: op ~ \"softmax\" && step in 3-5", parse_text,
     FIELD(watch)},
    {"TFC_FILTER", "filter", "FILTER", "", "a filter of under 4,096 bytes",
     "count these tensors as findings too, such as: absmax > 1e4", parse_text, FIELD(filter)},
    {"TFC_HASH", "hash", "0|1", "0", A_SWITCH, "record a hash of every output, for tfc diff",
     parse_switch, FIELD(hash)},
    {"TFC_SIGNAL_HANDLER", "signal-handler", "0|1", "0", A_SWITCH,
     "on a crash, print a source backtrace and the op in flight", parse_switch,
     FIELD(signal_handler)},
    {"TFC_TRAP", "trap", "0|1", "0", A_SWITCH,
     "list the instructions that overflow or make a NaN, in any x86-64 program", parse_switch,
     FIELD(trap)},
    {"TFC_UNFUSE", "unfuse", "0|1", "0", A_SWITCH,
     "run XLA and torch.compile regions op by op, to see inside them", parse_switch, FIELD(unfuse)},
    {"TFC_CUPTI", "cupti", "0|1", "0", A_SWITCH, "time GPU kernels and copies, through CUPTI",
     parse_switch, FIELD(cupti)},
    {"TFC_NVTX", "nvtx", "0|1", "0", A_SWITCH,
     "mark ops and steps as NVTX ranges, for Nsight Systems", parse_switch, FIELD(nvtx)},
    {"TFC_USER_PACKAGES", "user-packages", "NAMES", "", "package names separated by commas",
     "installed Python packages that count as your own code", parse_text, FIELD(user_packages)},
    {"TFC_VMODULE", "vmodule", "RULES", "", "at most 32 rules such as dispatch=1,bl*=2",
     "verbosity by module: dispatch=1 logs each op, 2 adds shapes and health", parse_vmodules,
     FIELD(vmodule)},
    {"TFC_MAX_VLOG_LEVEL", "max-vlog-level", "N", "0", "a number from 0 to 1000",
     "verbosity of the modules that TFC_VMODULE does not name", parse_level, FIELD(max_vlog_level)},
    {"TFC_MIN_LOG_LEVEL", "min-log-level", "N", "0", "0, 1, 2 or 3",
     "1 hides information, 2 warnings too, 3 findings too", parse_severity, FIELD(min_log_level)},
    {"TFC_LOG_DEVICE_PLACEMENT", "log-device-placement", "0|1", "0", A_SWITCH,
     "log the device that each op runs on", parse_switch, FIELD(log_device_placement)},
    {"TFC_JAX_QUEUE", "jax-queue", "0|1", "0", A_SWITCH,
     "check JAX's results on the CPU as on an accelerator, with a queued function", parse_switch,
     FIELD(jax_queue)},
    {"TFC_LATE_CPU", "late-cpu", "0|1", "0", A_SWITCH,
     "for testing tfc: judge ops on the CPU late and in batches, as on a GPU", parse_switch,
     FIELD(late_cpu)},
    {"TFC_DEBUG_SOCKET", "debug-socket", "PATH", "", "a path",
     "where the agent finds the debugger; tfc debug sets it", parse_text, FIELD(debug_socket)},
};
const size_t option_count = ARRAY_LENGTH(option_table);

bool option_is_switch(const struct option *option) {
  return option->parse == parse_switch;
}

/* What a value is wrapped in. Env files leave carriage returns and quotes, and text that is pasted
 * from a page has no-break spaces and curly quotes. */
static const struct {
  const char *before, *after;
} wrappings[] = {{"\"", "\""},         {"'", "'"},     {"\u201c", "\u201d"},
                 {"\u2018", "\u2019"}, {"\u00a0", ""}, {"", "\u00a0"}};

static bool unwrap(const char **start, const char **end) {
  while (*start < *end && isspace((unsigned char)**start))
    ++*start;
  while (*start < *end && isspace((unsigned char)(*end)[-1]))
    --*end;
  for (size_t i = 0; i < ARRAY_LENGTH(wrappings); i++) {
    size_t before = strlen(wrappings[i].before), after = strlen(wrappings[i].after);
    if ((size_t)(*end - *start) >= before + after && starts_with(*start, wrappings[i].before) &&
        starts_with(*end - after, wrappings[i].after)) {
      *start += before;
      *end -= after;
      return true;
    }
  }
  return false;
}

static bool trim(const char *value, char trimmed[PATH_MAX]) {
  const char *end = value + strlen(value);
  while (unwrap(&value, &end))
    continue;
  if (end - value >= PATH_MAX)
    return false;
  memcpy(trimmed, value, end - value);
  trimmed[end - value] = '\0';
  return true;
}

bool option_set(const struct option *option, const char *value, struct options *options) {
  char trimmed[PATH_MAX];
  return trim(value, trimmed) &&
         option->parse(*trimmed ? trimmed : option->fallback, (char *)options + option->offset);
}

static void complain_of_name(const char *name, struct text *complaints) {
  const struct option *nearest = NULL;
  size_t best = 5;
  for (size_t i = 0; i < option_count; i++) {
    const char *known = option_table[i].variable;
    bool part_of_it = strlen(name) > 7 && strcasestr(known, name + strlen("TFC_"));
    size_t distance = part_of_it ? 1 : edit_distance(name, known);
    if (distance < best && distance <= strlen(name) / 3) {
      best = distance;
      nearest = &option_table[i];
    }
  }
  text_add_escaped(complaints, name);
  if (nearest)
    text_addf(complaints, " is not an option; did you mean %s?\n", nearest->variable);
  else
    text_add(complaints, " is not an option; `tfc run --help` lists them\n");
}

static void complain_of_value(const struct option *option, const char *value,
                              struct text *complaints) {
  char shortened[61];
  COPY_STRING(shortened, value);
  text_addf(complaints, "ignoring %s='", option->variable);
  text_add_escaped(complaints, shortened);
  text_addf(complaints, "': expected %s\n", option->expected);
}

static void parse_variable(const char *entry, struct options *options, struct text *complaints) {
  char name[64];
  size_t length = strcspn(entry, "=");
  copy_string(name, length < sizeof name ? length + 1 : sizeof name, entry);
  const char *value = entry[length] ? entry + length + 1 : "";
  for (size_t i = 0; i < option_count; i++) {
    if (!strcmp(name, option_table[i].variable)) {
      if (!option_set(&option_table[i], value, options))
        complain_of_value(&option_table[i], value, complaints);
      return;
    }
  }
  complain_of_name(name, complaints);
}

void options_parse(struct options *options, char *const *environment, struct text *complaints) {
  for (size_t i = 0; i < option_count; i++)
    option_set(&option_table[i], "", options);
  for (; environment && *environment; environment++)
    if (!strncasecmp(*environment, "TFC_", strlen("TFC_")))
      parse_variable(*environment, options, complaints);
}

static struct options process_options;
static char process_complaints[2048];

static void read_environment(void) {
  struct text complaints = TEXT_OVER(process_complaints);
  options_parse(&process_options, environ, &complaints);
}

const struct options *options_get(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_environment);
  return &process_options;
}

void options_replace(char *const *environment) {
  options_get();
  struct text complaints = TEXT_OVER(process_complaints);
  options_parse(&process_options, environment, &complaints);
}

const char *options_complaints(void) {
  options_get();
  return process_complaints;
}
