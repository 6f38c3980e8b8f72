#include "report/formats/profile.h"

#include "common/base/log.h"
#include "report/cli/cli.h"
#include "report/profile/record.h"
#include "report/profile/straggler.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_ROWS 8
#define DEFAULT_JSON_ROWS 100
#define MAX_RECORDED 1000000

struct request {
  const char *folder, *launch;
  struct process_choice choice;
  struct range steps;
  uint64_t rows, recorded;
  bool as_json;
};

static void print_profile(const struct run *run, struct profile *profile,
                          const struct ranks_pace *pace, const struct request *request) {
  if (request->as_json) {
    struct json json = {.out = stdout};
    json_open(&json, NULL, '{');
    json_profile_keys(&json, profile, request->rows);
    json_pace(&json, pace);
    json_close(&json, '}');
    return;
  }
  struct screen screen = {0};
  say_pace(&screen, pace);
  say_whole_profile(&screen, profile, request->rows);
  say_end(&screen);
  say(&screen, "This is rank %" PRIu32 ", pid %" PRIu64 " of %s%s", profile->process->info.rank,
      profile->process->info.pid, run->folder,
      run->processes.count > 1 ? "; --rank and --process pick another" : "");
  screen_write(&screen, stdout, log_wants_colour(STDOUT_FILENO));
  screen_free(&screen);
}

static int profile_run(struct request *request) {
  static struct profile profile;
  struct run run;
  if (!run_open(&run, request->folder, request->launch,
                (struct process_reading){.skips_ops = true}))
    return EXIT_BAD_INPUT;
  struct ranks_pace pace = {0};
  struct process_choice choice = request->choice;
  if (!request->recorded)
    pace_measure(&pace, &run, request->steps);
  if (pace.straggler && !choice.has_rank && !choice.has_number) {
    choice.has_rank = true;
    choice.rank = pace.straggler->rank;
  }
  struct process *process = summary_choose_process(&(struct summary){.run = &run}, choice);
  int status = process ? EXIT_DONE : EXIT_BAD_INPUT;
  if (process && request->recorded) {
    bool is_recorded = record_steps(&run, process, request->recorded, &request->steps);
    request->recorded = 0;
    status = is_recorded ? profile_run(request) : EXIT_BAD_INPUT;
  } else if (process) {
    if (profile_open(&profile, process, request->steps) || !request->steps.first) {
      profile_measure(&profile, (struct profile_request){0});
      print_profile(&run, &profile, &pace, request);
    } else {
      status = cli_error("the run has %s, and none in that window",
                         TEXT_OF(text_add_counted, process->totals.steps, "step"));
    }
    profile_free(&profile);
  }
  free(pace.ranks.items);
  run_free(&run);
  return status;
}

int verb_profile(int argc, char **argv) {
  struct request request = {0};
  const char *json = NULL, *steps = NULL, *rows = NULL, *recorded = NULL, *rank = NULL,
             *number = NULL;
  const struct cli_option options[] = {
      {"json", NULL, "print JSON in place of text", &json, 0},
      {"steps", "A-B", "measure only these steps", &steps, 0},
      {"record", "N", "have a running job trace its next N steps, and measure those", &recorded, 0},
      {"top", "N", "list this many ops, lines and scopes", &rows, 0},
      CLI_PROCESS_OPTIONS(&rank, &number),
      CLI_RUN_ID_OPTION(&request.launch),
      {0}};
  struct cli_verb verb = {
      "profile", "[FLAGS] [FOLDER]",
      "Says what limits the step, where the time and the memory go, and which values are growing.",
      options, .most_operands = 1};
  int status;
  if (!cli_parse(&verb, argc, argv, &status))
    return status;
  request.folder = verb.operands[0];
  request.as_json = json;
  request.rows = json ? DEFAULT_JSON_ROWS : DEFAULT_ROWS;
  if (!cli_count("top", rows, UINT32_MAX, &request.rows) ||
      !cli_count("record", recorded, MAX_RECORDED, &request.recorded) ||
      !cli_steps(steps, &request.steps.first, &request.steps.last) ||
      !process_choice_parse(&request.choice, rank, number))
    return EXIT_BAD_INPUT;
  return profile_run(&request);
}
