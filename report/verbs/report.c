#include "report/formats/report.h"

#include "common/base/log.h"
#include "report/cli/cli.h"
#include "report/html/page.h"
#include "runtime/io/new_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_LAST_OPS 100000

static int check(const struct summary *summary) {
  if (summary->findings.count || summary->failed_checks)
    return EXIT_FINDING;
  const char *doubt = TEXT_OF(text_add_doubt, summary);
  if (*doubt || !summary->ops_seen)
    return cli_error("the trace cannot show that the run had no finding (%s)",
                     *doubt ? doubt : "no op was watched");
  return EXIT_DONE;
}

static void print_json(const struct summary *summary) {
  report_json(&(struct json){.out = stdout}, NULL, summary);
  LIST_EACH (process, summary->run->processes) {
    if (process->damage.count)
      log_message(LOG_WARNING, "%s is damaged: %s", process->folder, process->damage.items[0]);
  }
}

static int write_page(const char *path, struct summary *summary, struct process_choice choice) {
  struct process *process = summary_choose_process(summary, choice);
  struct new_file file;
  if (!process)
    return EXIT_BAD_INPUT;
  if (new_file_open(&file, path, 0666))
    report_html(file.stream, summary, process);
  if (!file.stream || !new_file_close(&file, false))
    return cli_error("cannot write %s: %s; name a file in a folder that you can write", path,
                     strerror(errno));
  log_message(LOG_INFO, "wrote %s: %s", path, TEXT_OF(text_add_verdict, summary));
  return EXIT_DONE;
}

int verb_report(int argc, char **argv) {
  const char *json = NULL, *checks = NULL, *ops = NULL, *launch = NULL, *html = NULL, *rank = NULL,
             *number = NULL;
  const struct cli_option options[] = {
      {"json", NULL, "print JSON in place of text", &json, 0},
      {"html", "FILE", "write one page with charts, which needs no other file", &html, 0},
      {"check", NULL,
       "exit with 1 for a finding or a failed check, and with 2 if the trace cannot tell", &checks,
       0},
      {"ops", "N", "also list the last N ops of each process (at most 100000)", &ops, 0},
      CLI_PROCESS_OPTIONS(&rank, &number),
      CLI_RUN_ID_OPTION(&launch),
      {0}};
  struct cli_verb verb = {
      "report", "[FLAGS] [FOLDER]",
      "Shows what a run found. With no folder, it takes TFC_DIR or the newest run in ./tfc-runs.",
      options, .most_operands = 1};
  int status;
  uint64_t last_ops = 0;
  struct run run;
  struct process_choice choice;
  if (!cli_parse(&verb, argc, argv, &status))
    return status;
  if (!cli_count("ops", ops, MAX_LAST_OPS, &last_ops) ||
      !process_choice_parse(&choice, rank, number) ||
      !run_open(&run, verb.operands[0], launch,
                (struct process_reading){true, .last_ops = last_ops}))
    return EXIT_BAD_INPUT;
  struct summary summary;
  summary_make(&summary, &run);
  if (html)
    status = write_page(html, &summary, choice);
  else
    summary_find_growth(&summary, NULL);
  if (json)
    print_json(&summary);
  else if (!html)
    report_text(stdout, &summary, log_wants_colour(STDOUT_FILENO));
  status = checks && status == EXIT_DONE ? check(&summary) : status;
  summary_free(&summary);
  run_free(&run);
  return status;
}
