/* The list of commands, and those that are about the debugger itself. */
#include "report/debug/commands/commands.h"

#include "common/settings/option_values.h"
#include "report/cli/cli.h"
#include "report/debug/arrays/maths.h"

#include <inttypes.h>
#include <string.h>

const struct command *const command_table[] = {&command_run,
                                               &command_step,
                                               &command_continue,
                                               &command_goto,
                                               &command_list_tensors,
                                               &command_print_tensor,
                                               &command_print_feed,
                                               &command_eval,
                                               &command_node_info,
                                               &command_list_inputs,
                                               &command_list_outputs,
                                               &command_why,
                                               &command_findings,
                                               &command_list_source,
                                               &command_print_source,
                                               &command_list_profile,
                                               &command_run_info,
                                               &command_config,
                                               &command_version,
                                               &command_help,
                                               &command_detach,
                                               &command_exit,
                                               NULL};

const struct command *command_named(const char *name, size_t length) {
  for (const struct command *const *command = command_table; *command; command++)
    for (const char *const *known = (*command)->names; *known; known++)
      if (strlen(*known) == length && !strncasecmp(*known, name, length))
        return *command;
  return NULL;
}

static void say_function_names(struct screen *screen) {
  size_t column = 0;
  say(screen, "operators: + - * / ** @ < <= > >= == != & | ~, slices and .T");
  say(screen, "functions and methods, in float64; reductions take axis= and keepdims=:");
  for (size_t i = 0; maths_function_name(i); i++) {
    say_part(screen, "  %s", maths_function_name(i));
    if ((column += strlen(maths_function_name(i)) + 2) > 80 || !maths_function_name(i + 1))
      say_end(screen), column = 0;
  }
}

void say_help(struct screen *screen, const struct command *command) {
  say_part(screen, "%s%s %s", command->names[0], command->flags ? " [FLAGS]" : "",
           command->operand_name ? command->operand_name : "");
  for (size_t i = 1; command->names[i]; i++)
    say_part(screen, "%s%s", i > 1 ? ", " : "   also: ", command->names[i]);
  say_end(screen);
  say(screen, "  %s", command->summary);
  for (const struct flag *each = command->flags; each && each->full; each++)
    say(screen, "  %-42s %s",
        TEXT_OF(text_addf, "%s%s%s %s", each->brief ? each->brief : "", each->brief ? ", " : "",
                each->full, each->value_name ? each->value_name : ""),
        each->help);
  if (command == &command_eval)
    say_function_names(screen);
}

static void say_filter_help(struct screen *screen) {
  say(screen, "A filter is a condition on a tensor, such as: absmax > 1e4 && op ~ \"matmul\"");
  say(screen, "  text     name op scope phase dtype device file function, with == != ~ !~");
  say(screen, "  numbers  step line rank size shape[N] absmax min max mean std");
  say(screen,
      "           nans infs pos_infs neg_infs zeros negatives, with + - * / < <= > >= == !=");
  say(screen, "  also     && || ! ( ), step in 3-5, shape == [2, 3], plugin(\"FILE.so\")");
  for (const struct filter_builtin *builtin = filter_builtins; builtin->name; builtin++)
    say(screen, "  %-18s %s", builtin->name, builtin->source);
}

static bool help(struct session *session) {
  struct screen *screen = &session->screen;
  const char *topic = session->words.operand;
  const struct command *named = command_named(topic, strlen(topic));
  if (named)
    say_help(screen, named);
  else if (starts_with(topic, "filter"))
    say_filter_help(screen);
  else if (*topic)
    return SESSION_FAIL(session, topic, "there is no such command; `help` lists them");
  if (*topic)
    return true;
  for (const struct command *const *command = command_table; *command; command++)
    say(screen, "  %-12s %s", (*command)->names[0], (*command)->summary);
  say(screen,
      "  /REGEX       show the lines of the last output that match; / alone searches again");
  say(screen, "  @[2, 3]      show an element of the last tensor");
  say(screen, "  prev, next   move through earlier outputs");
  say(screen, "  CMD > FILE   write the output to a file, or with >> add to it");
  say(screen,
      "A tensor is NODE:0, NODE:in0, #ID, @origin, or the end of such a name. With none, a");
  say(screen,
      "command takes the one that stopped the run. `help CMD` and `help filters` say more.");
  return true;
}

const struct command command_help = {
    {"help", "h"}, OPERAND_OTHER, "[COMMAND]", "list the commands, or explain one", .run = help};

static bool set_value(struct session *session, const char *at) {
  const char *name = at = skip_blanks(at);
  bool *toggle = take_token(&at, "paging")                               ? &session->pages
                 : take_token(&at, "colour") || take_token(&at, "color") ? &session->colour
                                                                         : NULL;
  if (toggle)
    return parse_switch(skip_blanks(at), toggle) ||
           SESSION_FAIL(session, skip_blanks(at), "expected on or off");
  if (take_token(&at, "graph_recursion_depth"))
    return parse_count(skip_blanks(at), &session->depth, &session->error);
  if (take_token(&at, "keep_size"))
    return parse_size(skip_blanks(at), &session->keep_bytes) ||
           SESSION_FAIL(session, skip_blanks(at), "expected a size such as 2GB");
  return SESSION_FAIL(session, name, "expected graph_recursion_depth, keep_size, paging or colour");
}

static bool configure(struct session *session) {
  const char *at = session->words.operand;
  if (take_token(&at, "set")) {
    if (!set_value(session, at))
      return false;
  } else if (*at && strcmp(at, "show") != 0) {
    return SESSION_FAIL(session, at, "expected show, or set NAME VALUE");
  }
  say(&session->screen, "  graph_recursion_depth  %" PRIu64, session->depth);
  say(&session->screen, "  keep_size              %s",
      TEXT_OF(text_add_size, (double)session->keep_bytes));
  say(&session->screen, "  paging                 %s", session->pages ? "on" : "off");
  say(&session->screen, "  colour                 %s", session->colour ? "on" : "off");
  return true;
}

const struct command command_config = {{"config", "cfg"},
                                       OPERAND_OTHER,
                                       "[show | set NAME VALUE]",
                                       "show or change the settings",
                                       .run = configure};

static bool version(struct session *session) {
  say(&session->screen, "tfc " TFC_VERSION);
  return true;
}

const struct command command_version = {
    {"version", "ver"}, .summary = "show tfc's version", .run = version};

static bool leave(struct session *session) {
  session->state = SESSION_EXITS;
  return true;
}

const struct command command_exit = {
    {"exit", "quit", "q"}, .summary = "leave, and end the program", .run = leave};

static bool detach(struct session *session) {
  session->state = SESSION_DETACHES;
  return true;
}

const struct command command_detach = {
    {"detach"}, .summary = "leave, and let the program run to its end", .run = detach};
