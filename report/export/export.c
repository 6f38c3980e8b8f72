#include "report/export/export.h"

#include "common/base/system.h"
#include "report/cli/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static bool refuse(const char *path) {
  cli_error("cannot write %s: %s; give -o a place that you can write, with room", path,
            strerror(errno));
  return false;
}

bool export_open(struct new_file *file, const char *folder, const char *name) {
  char path[PATH_MAX];
  COPY_STRING(path, name);
  if (folder && !(make_folders(folder) && join_path(path, folder, name)))
    return refuse(folder);
  return new_file_open(file, path, 0666) || refuse(path);
}

bool export_close(struct new_file *file) {
  return new_file_close(file, false) || refuse(file->path);
}

struct range export_ids(const struct export *export, const struct op_index *index) {
  uint64_t first = export->steps.first, after = export->steps.last + 1;
  struct range ids = {op_index_find_step(index, &first).first, UINT64_MAX};
  uint64_t end = after ? op_index_find_step(index, &after).first : UINT64_MAX;
  ids.last = end == UINT64_MAX ? index->ids.last : end - 1;
  return ids;
}

struct window {
  struct range steps, times;
};

static void widen(const struct step_record *step, void *context) {
  struct window *window = context;
  if (step->step + 1 == window->steps.first)
    window->times.first = step->start_ns + step->duration_ns;
  if (step->step == window->steps.last)
    window->times.last = step->start_ns + step->duration_ns;
}

struct range export_times(const struct export *export, const struct process *process) {
  struct window window = {export->steps, {export->steps.first ? UINT64_MAX : 0, UINT64_MAX}};
  process_visit_steps(process, widen, &window);
  if (process->step_summaries && export->steps.first <= process->last_step.step &&
      window.times.first == UINT64_MAX)
    window.times.first = 0; /* the cap has taken that summary */
  return window.times;
}

void text_add_process_title(struct text *text, const struct process *process) {
  text_addf(text, "rank %" PRIu32 ": %.200s", process->info.rank, process->info.command);
}
