#include "common/base/kinds.h"
#include "common/trace/trace_format.h"
#include "report/cli/cli.h"
#include "report/cli/command.h"
#include "report/doctor/doctor.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

static const struct {
  const char *name;
  int (*run)(int argc, char **argv);
  const char *summary; /* NULL for the verbs that tfc itself uses */
} verbs[] = {
    {"run", verb_run, "run a command under the agent"},
    {"report", verb_report, "show what a run found"},
    {"repro", verb_repro, "write a script that runs a finding's op again, on its saved operands"},
    {"profile", verb_profile, "show where the time and the memory went"},
    {"debug", verb_debug, "step through a run and look at its tensors, live or afterwards"},
    {"diff", verb_diff, "find the first op at which two runs part"},
    {"export", verb_export, "write a run for Perfetto, TensorBoard, XProf or a flame graph"},
    {"convert", verb_convert, "turn a checkpoint into a SavedModel, TFLite, TF.js or Keras model"},
    {"attach", verb_attach, "watch a process that is running already"},
    {"doctor", verb_doctor, "say what will and will not be watched here, and how to mend it"},
    {DOCTOR_PROBE_VERB, verb_doctor_probe, NULL},
    {HELPER_RESOLVE_VERB, verb_agent_resolve, NULL},
    {HELPER_FINISH_VERB, verb_agent_finish, NULL},
    {HELPER_PRUNE_VERB, verb_agent_prune, NULL},
};

static void print_usage(FILE *out) {
  fputs("tfc names the op and the source line that made a training run go NaN.\n\n"
        "usage: tfc VERB [ARGUMENTS]\n"
        "       tfc --version\n"
        "       tfc --agent        prints the path to put in LD_PRELOAD\n\n",
        out);
  for (size_t i = 0; i < ARRAY_LENGTH(verbs); i++)
    if (verbs[i].summary)
      fprintf(out, "  %-8s %s\n", verbs[i].name, verbs[i].summary);
  fputs("\n`tfc VERB --help` says more. To start: tfc run -- ./train\n", out);
}

static int print_agent(void) {
  char agent[PATH_MAX];
  if (!command_find_agent(agent))
    return EXIT_BAD_INPUT;
  puts(agent);
  return EXIT_DONE;
}

static int dispatch(int argc, char **argv) {
  if (argc < 2) {
    print_usage(stderr);
    return EXIT_BAD_INPUT;
  }
  if (!strcmp(argv[1], "help") && argc > 2)
    return dispatch(3, (char *[]){argv[0], argv[2], "--help", NULL});
  if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
    print_usage(stdout);
    return EXIT_DONE;
  }
  if (!strcmp(argv[1], "--version")) {
    printf("tfc %s (trace format %d)\n", TFC_VERSION, TRACE_VERSION);
    return EXIT_DONE;
  }
  if (!strcmp(argv[1], "--agent"))
    return print_agent();
  const char *names[ARRAY_LENGTH(verbs)];
  size_t listed = 0;
  for (size_t i = 0; i < ARRAY_LENGTH(verbs); i++) {
    if (!strcmp(argv[1], verbs[i].name))
      return verbs[i].run(argc - 1, argv + 1);
    if (verbs[i].summary)
      names[listed++] = verbs[i].name;
  }
  return cli_unknown("verb", argv[1], names, argv[1][0] == '-' ? 0 : listed, "tfc --help");
}

int main(int argc, char **argv) {
  /* Blocks of ops come and go, and handing their memory back each time is slow. */
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  int status = dispatch(argc, argv);
  if (fflush(stdout) || ferror(stdout))
    return cli_error("cannot write the output: %s", strerror(errno));
  return status;
}
