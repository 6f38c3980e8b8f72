/* Writes a run in other tools' formats. */
#ifndef REPORT_EXPORT_EXPORT_H
#define REPORT_EXPORT_EXPORT_H

#include "report/read/op_index.h"
#include "report/summary/summary.h"
#include "runtime/io/new_file.h"

struct export {
  struct summary *summary;
  struct process *only; /* NULL for all */
  struct range steps;
  const char *path;
};

/* Each returns an exit status, and has printed why if that is a failure. */
int export_perfetto(const struct export *export);
int export_folded(const struct export *export);
/* These three write a folder, and are for one process. They need protobuf-c. */
int export_tensorboard(const struct export *export, struct process *process, const char *folder);
int export_tfdbg2(const struct export *export, struct process *process, const char *folder);
int export_xprof(const struct export *export, struct process *process, const char *folder);

static inline bool export_takes(const struct export *export, const struct process *process) {
  return !export->only || export->only == process;
}

/* With no `folder`, `name` is the path. Both return false after printing an error. */
bool export_open(struct new_file *file, const char *folder, const char *name);
bool export_close(struct new_file *file);

/* The ids of the ops of the wanted steps, and when those steps ran. */
struct range export_ids(const struct export *export, const struct op_index *index);
struct range export_times(const struct export *export, const struct process *process);

static inline double wall_seconds(const struct process *process, uint64_t time_ns) {
  return (double)(process->info.start_ns + time_ns) / 1e9;
}

/* "rank 0: python train.py" */
void text_add_process_title(struct text *text, const struct process *process);

#endif
