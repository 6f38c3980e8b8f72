#include "report/formats/report.h"

#include "common/log.h"
#include "report/cli.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_LAST_OPS 100000

static const char usage[] =
    "usage: tfc report [FLAGS] [FOLDER]\n\n"
    "Shows what a run found. With no folder, it takes TFC_DIR or the newest run in ./tfc-runs.\n\n"
    "  --json        print JSON in place of text\n"
    "  --check       exit with 1 if there is a finding, and with 2 if the trace cannot tell\n"
    "  --ops N       also list the last N ops of each process (at most 100000)\n"
    "  --run-id ID   read this launch, where a folder holds several; by default the newest\n";

struct request {
  const char *folder, *launch;
  bool json, check, help;
  size_t last_ops;
};

static int parse_op_count(const char *value, size_t *count) {
  char *end = NULL;
  *count = value && *value >= '0' && *value <= '9' ? strtoull(value, &end, 10) : 0;
  if (!end || *end || *count > MAX_LAST_OPS)
    return cli_error("--ops needs a number from 0 to %d", MAX_LAST_OPS);
  return EXIT_DONE;
}

static int parse_arguments(int argc, char **argv, struct request *request) {
  static const char *const flags[] = {"json", "check", "ops", "run-id", "help"};
  bool flags_ended = false;
  int status = EXIT_DONE;
  for (int i = 1; i < argc && status == EXIT_DONE; i++) {
    const char *word = argv[i], *value;
    if (flags_ended || word[0] != '-') {
      if (request->folder)
        return cli_error("report takes one folder, but got '%s' and '%s'", request->folder, word);
      request->folder = word;
    } else if (!strcmp(word, "--")) {
      flags_ended = true;
    } else if (!strcmp(word, "--json")) {
      request->json = true;
    } else if (!strcmp(word, "--check")) {
      request->check = true;
    } else if (cli_is_help(word)) {
      request->help = true;
    } else if (cli_flag(argv, &i, "ops", &value)) {
      status = parse_op_count(value, &request->last_ops);
    } else if (cli_flag(argv, &i, "run-id", &request->launch)) {
      status = request->launch ? EXIT_DONE : cli_error("--run-id needs the id of a launch");
    } else {
      status = cli_unknown("flag", word, flags, ARRAY_LENGTH(flags), "tfc report --help");
    }
  }
  return status;
}

static int check(const struct summary *summary) {
  if (summary->findings.count)
    return EXIT_FINDING;
  if (summary->may_miss_findings)
    return cli_error("the trace is damaged, so it cannot show that the run had no finding");
  if (!summary->ops_seen)
    return cli_error("no op was watched, so the trace cannot show that the run had no finding");
  if (!summary->checked)
    log_message(LOG_WARNING, "this run had TFC_CHECK_NUMERICS off, so it could have no finding");
  return EXIT_DONE;
}

int verb_report(int argc, char **argv) {
  struct request request = {0};
  int status = parse_arguments(argc, argv, &request);
  if (status != EXIT_DONE || request.help) {
    fputs(status == EXIT_DONE ? usage : "", stdout);
    return status;
  }
  char message[2 * PATH_MAX];
  struct text error = TEXT_OVER(message);
  struct run run;
  if (!run_find(&run, request.folder, request.launch, &error) ||
      !run_read(&run, (struct process_reading){true, request.last_ops}, &error)) {
    run_free(&run);
    return cli_error("%s", message);
  }
  struct summary summary;
  summary_make(&summary, &run);
  if (request.json) {
    report_json(stdout, &summary);
    LIST_EACH (process, run.processes) {
      if (process->damage.count)
        log_message(LOG_WARNING, "%s is damaged: %s", process->folder, process->damage.items[0]);
    }
  } else {
    report_text(stdout, &summary, log_wants_colour(STDOUT_FILENO));
  }
  status = request.check ? check(&summary) : EXIT_DONE;
  summary_free(&summary);
  run_free(&run);
  return status;
}
