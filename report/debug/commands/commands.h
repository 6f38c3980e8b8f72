/* The debugger's commands. Each writes to the session's screen, or records an error and returns
 * false. */
#ifndef REPORT_DEBUG_COMMANDS_COMMANDS_H
#define REPORT_DEBUG_COMMANDS_COMMANDS_H

#include "report/debug/names.h"
#include "report/debug/values.h"

enum operand { OPERAND_NONE, OPERAND_TENSOR, OPERAND_EXPRESSION, OPERAND_FILE, OPERAND_OTHER };

struct command {
  const char *names[4]; /* the first is the short one */
  enum operand operand;
  const char *operand_name, *summary;
  const struct flag *flags;
  bool (*run)(struct session *session);
};

extern const struct command command_run, command_step, command_continue, command_goto,
    command_run_info, command_list_tensors, command_print_tensor, command_print_feed, command_eval,
    command_node_info, command_list_inputs, command_list_outputs, command_why, command_findings,
    command_list_source, command_print_source, command_list_profile, command_help, command_config,
    command_version, command_exit, command_detach;

/* Ends with NULL. */
extern const struct command *const command_table[];
const struct command *command_named(const char *name, size_t length);
void say_help(struct screen *screen, const struct command *command);

/* Says where the session is, after it has opened or the program has paused. */
void say_position(struct session *session);
/* Reads what a live program has done since its last pause, and brings that into view. */
void catch_up_with_program(struct session *session);

struct selection {
  struct pattern name, type, dtype, excluded;
  struct filter *filter; /* may be NULL */
};

/* From whichever of the flags for names, types and filters the command has. */
bool selection_parse(struct session *session, struct selection *selection);
void selection_free(struct selection *selection);
/* Lists the view's tensors that it picks, and makes the first to pass a filter the focus. */
void say_selection(struct session *session, const struct selection *selection, size_t most);
void say_feeds(struct session *session);
void say_profile(struct session *session);
void say_finding(struct session *session, const struct finding *finding);

static inline const char *flag(const struct session *session, const char *full) {
  return words_flag(&session->words, full);
}

#endif
