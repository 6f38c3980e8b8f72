#include "common/base/log.h"
#include "report/cli/cli.h"
#include "report/debug/commands/commands.h"
#include "report/debug/interpreter.h"
#include "report/debug/prompt.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_DEPTH 20
#define DEFAULT_KEEP_BYTES 1000000000

static void say_welcome(struct session *session, const struct summary *summary) {
  struct screen *screen = &session->screen;
  const struct process *process = &session->process;
  const struct finding *finding = session_finding(session, 0);
  say(screen, "%s: %s", session->run_folder, TEXT_OF(text_add_verdict, summary));
  if (summary->run->processes.count > 1)
    say(screen,
        "this is rank %" PRIu32 ", pid %" PRIu64
        ", of %zu processes; --rank and --process pick another",
        process->info.rank, process->info.pid, summary->run->processes.count);
  if (process->damage.count)
    say(screen, "damaged: %s", process->damage.items[0]);
  if (finding)
    say(screen, "@origin: %s, at %s", TEXT_OF(text_add_headline, finding),
        TEXT_OF(text_add_place, stack_source(&finding->stack), process->info.directory));
  if (process->totals.ops_dropped && session->index.op_count)
    say(screen, "the ops before step %" PRIu64 " were dropped, for TFC_MAX_SIZE",
        session->index.steps.first);
  if (!finding || !view_op(session, finding->op_id, UINT64_MAX))
    view_last_step(session);
  say_position(session);
  say(screen, "`run` and `step` replay from the start; `help` lists the commands");
}

static int debug_folder(struct session *session, const char *folder, const char *launch,
                        struct process_choice choice) {
  struct run run;
  struct summary summary;
  if (!run_open(&run, folder, launch, (struct process_reading){.skips_ops = true}))
    return EXIT_BAD_INPUT;
  summary_make(&summary, &run);
  const struct process *process = summary_choose_process(&summary, choice);
  if (process) {
    COPY_STRING(session->run_folder, run.folder);
    session_load(session, process->folder);
    LIST_EACH (entry, summary.findings) {
      if ((*entry)->is_joined && (*entry)->process == process)
        session_add_finding(session, &(*entry)->finding);
    }
    say_welcome(session, &summary);
  }
  summary_free(&summary);
  run_free(&run);
  if (!process)
    return EXIT_BAD_INPUT;
  present(session);
  prompt_loop(session);
  return EXIT_DONE;
}

static int debug_command(struct session *session, char **command, struct process_choice choice) {
  static struct live live;
  char directory[PATH_MAX];
  live = (struct live){.rank = choice.rank, .skipped = choice.number};
  int status = live_start(&live, command);
  if (status != EXIT_DONE)
    return status;
  if (live.link < 0) {
    cli_error("the command ended with status %d before any op that tfc could pause", live.status);
    return live_finish(&live, false) ? live.status : EXIT_BAD_INPUT;
  }
  session->live = &live;
  COPY_STRING(session->run_folder, getcwd(directory, sizeof directory)
                                       ? path_inside(live.launch.folder, directory)
                                       : live.launch.folder);
  catch_up_with_program(session);
  say_position(session);
  say(&session->screen, "try `run -f has_inf_or_nan`; `help` lists the commands");
  present(session);
  prompt_loop(session);
  return live_finish(&live, session->state == SESSION_EXITS);
}

int verb_debug(int argc, char **argv) {
  const char *rank = NULL, *number = NULL, *launch = NULL;
  const struct cli_option options[] = {
      CLI_PROCESS_OPTIONS(&rank, &number), CLI_RUN_ID_OPTION(&launch), {0}};
  struct cli_verb verb = {
      "debug",
      "[FLAGS] [FOLDER]\n       tfc debug [FLAGS] -- COMMAND [ARGUMENTS]",
      "Steps through a finished run, or runs the command and pauses it between steps or ops.\n"
      "Commands come from the terminal or a pipe; `help` at the prompt lists them.\n"
      "With a command, the flags of `tfc run` work too.",
      options,
      1,
      .takes_command = true,
      .takes_run_flags = true};
  struct process_choice choice;
  int status;
  if (!cli_parse(&verb, argc, argv, &status))
    return status;
  if (!process_choice_parse(&choice, rank, number))
    return EXIT_BAD_INPUT;
  if (verb.command && (!verb.command[0] || verb.operand_count))
    return cli_error("debug takes a run folder, or else a command, as in `tfc debug -- ./train`");
  if (!verb.command && verb.has_run_flag)
    return cli_error("the flags of `tfc run` need a command, as in `tfc debug --hash -- ./train`");
  if (verb.command && launch)
    setenv("TFC_RUN_ID", launch, 1);
  static struct session session;
  session = (struct session){.depth = DEFAULT_DEPTH, .keep_bytes = DEFAULT_KEEP_BYTES};
  session.colour = log_wants_colour(STDOUT_FILENO);
  session.pages = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
  status = verb.command ? debug_command(&session, verb.command, choice)
                        : debug_folder(&session, verb.operands[0], launch, choice);
  session_free(&session);
  return status;
}
