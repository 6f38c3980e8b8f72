#include "report/export/export.h"

#include "common/base/log.h"
#include "report/cli/cli.h"

#include <inttypes.h>
#include <string.h>

#ifdef TFC_WITH_PROTOBUF
#define IF_PROTOBUF(function) function
#else
#define IF_PROTOBUF(function) NULL
#endif

static const struct format {
  const char *name, *viewer;
  int (*write_file)(const struct export *export);
  int (*write_folder)(const struct export *export, struct process *process, const char *folder);
  bool has_folder_for_each_rank;
} formats[] = {
    {"perfetto", "open it at ui.perfetto.dev", .write_file = export_perfetto},
    {"folded", "open it with flamegraph.pl or speedscope", .write_file = export_folded},
    {"tensorboard", "give it to tensorboard --logdir", NULL, IF_PROTOBUF(export_tensorboard), true},
    {"tfdbg2", "give it to tensorboard --logdir, and pick Debugger V2 among the inactive tabs",
     NULL, IF_PROTOBUF(export_tfdbg2), true},
    {"xprof", "give it to xprof --logdir", NULL, IF_PROTOBUF(export_xprof), false},
};

/* These viewers show one process for each rank, so a trainer's helpers are left out. */
static int write_folders(const struct format *format, const struct export *export) {
  const struct run *run = export->summary->run;
  bool has_ranks =
      run->processes.items[0].info.rank != run->processes.items[run->processes.count - 1].info.rank;
  int status = EXIT_DONE;
  if (export->only)
    return format->write_folder(export, export->only, export->path);
  LIST_EACH (process, run->processes) {
    char folder[PATH_MAX];
    struct text path = TEXT_OVER(folder);
    if (status != EXIT_DONE ||
        (process > run->processes.items && process[-1].info.rank == process->info.rank))
      continue;
    text_add(&path, export->path);
    if (has_ranks && format->has_folder_for_each_rank)
      text_addf(&path, "/rank-%" PRIu32, process->info.rank);
    struct process_choice choice = {.has_rank = true, .rank = process->info.rank};
    status = format->write_folder(
        export, summary_choose_process(&(struct summary){.run = export->summary->run}, choice),
        folder);
  }
  return status;
}

static const struct format *find_format(const char *name) {
  const char *names[ARRAY_LENGTH(formats)];
  for (size_t i = 0; i < ARRAY_LENGTH(formats); i++) {
    if (strcasecmp(name, names[i] = formats[i].name) != 0)
      continue;
    if (formats[i].write_file || formats[i].write_folder)
      return &formats[i];
    cli_error("this tfc was built without %s; install libprotobuf-c-dev and protobuf-c-compiler, "
              "and build it again",
              names[i]);
    return NULL;
  }
  cli_unknown("format", name, names, ARRAY_LENGTH(names), "tfc export --help");
  return NULL;
}

static int write_export(const struct format *format, struct export *export) {
  if (export->steps.first > export->summary->steps)
    return cli_error("the run has %s, and none in that window",
                     TEXT_OF(text_add_counted, export->summary->steps, "step"));
  int status = format->write_file ? format->write_file(export) : write_folders(format, export);
  if (status == EXIT_DONE)
    log_message(LOG_INFO, "wrote %s; %s", export->path, format->viewer);
  return status;
}

int verb_export(int argc, char **argv) {
  struct export export = {0};
  const char *name = NULL, *steps = NULL, *launch = NULL, *rank = NULL, *number = NULL;
  const struct cli_option options[] = {
      {"to", "FORMAT", "perfetto or folded (a file); tensorboard, tfdbg2 or xprof (a folder)",
       &name, 0},
      {"output", "PATH", "where to write it", &export.path, 'o'},
      {"steps", "A-B", "only these steps", &steps, 0},
      CLI_PROCESS_OPTIONS(&rank, &number),
      CLI_RUN_ID_OPTION(&launch),
      {0}};
  struct cli_verb verb = {"export", "[FLAGS] [FOLDER] --to FORMAT -o PATH",
                          "Writes a run for another tool to show.", options, .most_operands = 1};
  struct process_choice choice;
  struct summary summary;
  struct run run;
  int status;
  if (!cli_parse(&verb, argc, argv, &status))
    return status;
  if (!name || !is_set(export.path))
    return cli_error(
        "export needs a format and a path, as in `tfc export --to perfetto -o trace.json`");
  const struct format *format = find_format(name);
  if (!format || !cli_steps(steps, &export.steps.first, &export.steps.last) ||
      !process_choice_parse(&choice, rank, number) ||
      !run_open(&run, verb.operands[0], launch, (struct process_reading){.skips_ops = true}))
    return EXIT_BAD_INPUT;
  summary_make(export.summary = &summary, &run);
  bool takes_one = rank || number;
  export.only = takes_one ? summary_choose_process(&summary, choice) : NULL;
  status = takes_one && !export.only ? EXIT_BAD_INPUT : write_export(format, &export);
  summary_free(&summary);
  run_free(&run);
  return status;
}
