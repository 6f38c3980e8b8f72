#include "report/diff/diff.h"

#include "common/base/log.h"
#include "report/cli/cli.h"
#include "report/formats/report.h"
#include "report/formats/screen.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_RELATIVE 1e-4
#define DEFAULT_ABSOLUTE 1e-6

static const char *const differences[] = {NULL, "order", "shape", "values", "loss"};

static const char *op_name(const struct side *side) {
  const struct process *process = side->process;
  return TEXT_OF(text_add_node_name, process_name(process, side->op->scope),
                 process_name(process, side->op->forward_name),
                 process_name(process, side->op->name));
}

static void say_side(struct screen *screen, const struct side *side, const char *label,
                     const struct frame *shown) {
  if (!side->op) {
    say(screen, "  %-6s no such op", label);
    return;
  }
  const struct frame *source = process_source(side->process, side->op->site);
  say(screen, "  %-6s %s [%s], op #%" PRIu64 ", at %s", label, op_name(side),
      process_name(side->process, side->op->name), side->op->id,
      TEXT_OF(text_add_frame, source, side->process->info.directory));
  if (is_set(source->text) && !(shown && is_set(shown->text) && !strcmp(shown->text, source->text)))
    say(screen, "  %6" PRIu32 " | %s", source->line, source->text);
}

static void say_difference(struct screen *screen, const struct diff *diff) {
  const struct side *a = &diff->sides[0], *b = &diff->sides[1];
  say_style(screen, STYLE_BOLD);
  say_part(screen, "the runs part at step %" PRIu64 ", in %s", diff->step,
           differences[diff->difference]);
  say_style(screen, STYLE_PLAIN);
  if (a->process->info.rank)
    say_part(screen, ", on rank %" PRIu32, a->process->info.rank);
  if (diff->difference != DIFFER_IN_LOSS)
    say_part(screen, ", after %s that agree", TEXT_OF(text_add_counted, diff->op_count, "op"));
  say_end(screen);
  if (a->op || b->op) {
    say_side(screen, a, "first", b->op ? process_source(b->process, b->op->site) : NULL);
    say_side(screen, b, "second", NULL);
  }
  say(screen, "  how    %s", diff->explanation);
  if (diff->inputs_agree)
    say(screen,
        "  note   its inputs were the same, bit for bit: the op itself, a scalar argument or a "
        "random state differs");
  else if (diff->difference >= DIFFER_IN_VALUES && diff->coverage.by_maximum)
    say(screen,
        "  note   this went by absolute maxima, so an earlier op may differ too; TFC_HASH=1 in "
        "both runs finds the first");
}

static void say_agreement(struct screen *screen, const struct diff *diff) {
  const struct coverage *coverage = &diff->coverage;
  say(screen, "the runs agree in %s", TEXT_OF(text_add_counted, diff->op_count, "op"));
  say(screen, "  outputs compared: %s by their elements, %s by hash, %s by their absolute maximum",
      TEXT_OF(text_add_count, coverage->by_values), TEXT_OF(text_add_count, coverage->by_hash),
      TEXT_OF(text_add_count, coverage->by_maximum));
  if (coverage->by_nothing)
    say(screen, "  %s could be compared only by shape",
        TEXT_OF(text_add_counted, coverage->by_nothing, "output"));
  if (!coverage->by_hash)
    say(screen, "  to compare every bit, make both runs with TFC_HASH=1");
  if (diff->cut_step != UINT64_MAX)
    say(screen, "  one run was cut short, in step %" PRIu64 "; nothing later was compared",
        diff->cut_step);
  if (diff->steps.first)
    say(screen, "  before step %" PRIu64 " only the losses could be compared", diff->steps.first);
}

static void write_side(struct json *json, const char *key, const struct side *side) {
  if (!side->op) {
    json_null(json, key);
    return;
  }
  json_open(json, key, '{');
  json_count(json, "id", side->op->id);
  json_string(json, "op", process_name(side->process, side->op->name));
  json_string(json, "name", op_name(side));
  json_string(json, "phase", phase_name(side->op->phase));
  json_frame(json, "source", process_source(side->process, side->op->site));
  json_close(json, '}');
}

static void write_diff(const struct diff *diff) {
  struct json json = {.out = stdout};
  json_open(&json, NULL, '{');
  json_count(&json, "schema", 1);
  json_bool(&json, "agree", !diff->difference);
  json_count(&json, "ops", diff->op_count);
  json_open(&json, "compared", '{');
  json_count(&json, "values", diff->coverage.by_values);
  json_count(&json, "hash", diff->coverage.by_hash);
  json_count(&json, "absmax", diff->coverage.by_maximum);
  json_count(&json, "shape", diff->coverage.by_nothing);
  json_close(&json, '}');
  json_optional(&json, "difference", differences[diff->difference]);
  if (diff->difference) {
    json_count(&json, "step", diff->step);
    json_count(&json, "rank", diff->sides[0].process->info.rank);
    json_string(&json, "explanation", diff->explanation);
    write_side(&json, "first", &diff->sides[0]);
    write_side(&json, "second", &diff->sides[1]);
  }
  json_close(&json, '}');
}

static int print_diff(const struct diff *diff, bool as_json) {
  if (!diff->difference && !diff->op_count)
    return cli_error(
        "the runs have no ops in common to compare; see TFC_STEPS, TFC_MAX_SIZE and --only");
  struct screen screen = {0};
  if (as_json)
    write_diff(diff);
  else
    (diff->difference ? say_difference : say_agreement)(&screen, diff);
  screen_write(&screen, stdout, log_wants_colour(STDOUT_FILENO));
  screen_free(&screen);
  return diff->difference ? EXIT_FINDING : EXIT_DONE;
}

/* Compares rank with rank, and keeps the difference that comes in the earliest step. */
static int compare_runs(struct run runs[2], const struct diff *settings,
                        struct process_choice choice, bool as_json) {
  static struct diff diffs[2];
  struct diff *kept = NULL;
  bool takes_one = choice.has_rank;
  int status = EXIT_DONE;
  for (size_t i = 0; i < runs[0].processes.count && status == EXIT_DONE; i++) {
    const struct process *process = &runs[0].processes.items[i];
    if (i && (takes_one || process[-1].info.rank == process->info.rank))
      continue;
    choice.rank = takes_one ? choice.rank : process->info.rank;
    choice.has_rank = true;
    struct diff *diff = &diffs[kept == diffs];
    *diff = *settings;
    for (int side = 0; side < 2 && status == EXIT_DONE; side++)
      if (!(diff->sides[side].process =
                summary_choose_process(&(struct summary){.run = &runs[side]}, choice)))
        status = EXIT_BAD_INPUT;
    if (status == EXIT_DONE)
      diff_run(diff);
    bool is_earlier = !kept || (diff->difference && (!kept->difference || diff->step < kept->step));
    if (kept)
      diff_free(is_earlier ? kept : diff);
    kept = is_earlier ? diff : kept;
  }
  if (!kept)
    return status;
  status = status == EXIT_DONE ? print_diff(kept, as_json) : status;
  diff_free(kept);
  return status;
}

static bool parse_tolerance(const char *flag, const char *value, double *tolerance) {
  const char *at = value;
  if (!value || (take_number(&at, tolerance) && !*skip_blanks(at)))
    return true;
  cli_error("--%s needs a number of 0 or more, such as 1e-3", flag);
  return false;
}

int verb_diff(int argc, char **argv) {
  const char *relative = NULL, *absolute = NULL, *only = NULL, *json = NULL, *rank = NULL,
             *number = NULL;
  const struct cli_option options[] = {
      {"rtol", "X", "the tolerance, as a part of each tensor's magnitude; 1e-4 by default",
       &relative, 0},
      {"atol", "X", "added to that; 1e-6 by default", &absolute, 0},
      {"only", "FILTER", "compare only ops with an output that passes, such as: phase == forward",
       &only, 0},
      {"json", NULL, "print JSON in place of text", &json, 0},
      CLI_PROCESS_OPTIONS(&rank, &number),
      {0}};
  struct cli_verb verb = {
      "diff", "[FLAGS] FOLDER FOLDER",
      "Finds the first op at which two runs part in order, shape or values. Exits with 1 if they "
      "do.\n"
      "Runs made with TFC_HASH=1 must agree in every bit, unless a tolerance is given.",
      options, .most_operands = 2};
  static struct diff settings = {.tolerance = {DEFAULT_RELATIVE, DEFAULT_ABSOLUTE, false}};
  struct process_choice choice;
  struct syntax_error error = {0};
  struct run runs[2];
  int status;
  if (!cli_parse(&verb, argc, argv, &status))
    return status;
  if (verb.operand_count < 2)
    return cli_error("diff needs two run folders, as in `tfc diff cpu-run gpu-run`");
  if (!parse_tolerance("rtol", relative, &settings.tolerance.relative) ||
      !parse_tolerance("atol", absolute, &settings.tolerance.absolute) ||
      !process_choice_parse(&choice, rank, number))
    return EXIT_BAD_INPUT;
  settings.tolerance.wants_same_bits = !relative && !absolute;
  struct filter *filter = only ? filter_parse(only, (struct filter_context){0}, &error) : NULL;
  if (error.at)
    return cli_error("--only is not valid %s", TEXT_OF(text_add_syntax_error, &error));
  settings.only = filter;
  int opened = 0;
  while (opened < 2 && run_open(&runs[opened], verb.operands[opened], NULL,
                                (struct process_reading){.skips_ops = true}))
    opened++;
  status = opened == 2 ? compare_runs(runs, &settings, choice, json) : EXIT_BAD_INPUT;
  while (opened--)
    run_free(&runs[opened]);
  filter_free(filter);
  return status;
}
