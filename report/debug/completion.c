#include "report/debug/completion.h"

#include "report/debug/commands/commands.h"

#include <stdlib.h>
#include <string.h>

static void offer(struct completion *completion, const char *word, const char *choice) {
  /* A choice is typed into the line, so it must hold nothing that a terminal acts on. */
  if (is_set(choice) && starts_with(choice, word) &&
      !strcmp(TEXT_OF(text_add_escaped, choice), choice))
    *LIST_ADD(completion->choices) = duplicate_string(choice);
}

static void offer_commands(struct completion *completion, const char *word) {
  for (const struct command *const *command = command_table; *command; command++)
    for (const char *const *name = (*command)->names; *name; name++)
      if (name == (*command)->names || (*word && strlen(*name) > 4))
        offer(completion, word, *name);
  offer(completion, word, "prev");
  offer(completion, word, "next");
}

static void offer_tensors(struct session *session, struct completion *completion, const char *word,
                          bool as_nodes) {
  offer(completion, word, session_finding(session, 0) ? "@origin" : NULL);
  for (int tails = 0; tails < 2 && !(tails && completion->choices.count); tails++) {
    LIST_EACH (op, session->view.list.ops) {
      for (struct tensor output = {op, 0, false}; output.slot < (as_nodes ? 1 : op->output_count);
           output.slot++) {
        const char *name = as_nodes ? node_name(session, op) : tensor_name(session, output);
        offer(completion, word, tails ? base_name(name) : name);
      }
      for (struct tensor input = {op, 0, true}; input.slot < op->input_count; input.slot++)
        offer(completion, word, tensor_label(session, input));
    }
  }
}

static void offer_files(struct session *session, struct completion *completion, const char *word) {
  LIST_EACH (op, session->view.list.ops) {
    const char *file = process_source(&session->process, op->site)->file;
    offer(completion, word, !is_set(file) || strchr(word, '/') ? file : base_name(file));
  }
}

static bool follows_filter_flag(const struct command *command, const char *line) {
  for (const struct flag *each = command->flags; each && each->full; each++)
    if (each->value_name && !strcmp(each->value_name, "FILTER"))
      return strstr(line, " -f ") || strstr(line, each->full);
  return false;
}

static int compare_choices(const void *a, const void *b) {
  return strcmp(*(char *const *)a, *(char *const *)b);
}

struct completion complete(struct session *session, const char *line) {
  const char *word = line + strlen(line);
  line = skip_blanks(line);
  while (word > line && !strchr(" \t`(", word[-1]))
    word--;
  struct completion completion = {.typed = strlen(word)};
  const struct command *command = command_named(line, word_length(line));
  if (word == line || command == &command_help) {
    offer_commands(&completion, word);
  } else if (command && *word == '-') {
    for (const struct flag *each = command->flags; each && each->full; each++)
      offer(&completion, word, each->full);
  } else if (command && follows_filter_flag(command, line)) {
    for (const struct filter_builtin *builtin = filter_builtins; builtin->name; builtin++)
      offer(&completion, word, builtin->name);
  } else if (command && command->operand == OPERAND_FILE) {
    offer_files(session, &completion, word);
  } else if (command && (command->operand == OPERAND_TENSOR || word[-1] == '`')) {
    offer_tensors(session, &completion, word,
                  command == &command_node_info || command == &command_list_inputs ||
                      command == &command_list_outputs);
  }
  LIST_SORT(completion.choices, compare_choices);
  size_t kept = 0;
  LIST_EACH (choice, completion.choices) {
    if (kept && !strcmp(*choice, completion.choices.items[kept - 1]))
      free(*choice);
    else
      completion.choices.items[kept++] = *choice;
  }
  completion.choices.count = kept;
  return completion;
}

void completion_free(struct completion *completion) {
  LIST_EACH (choice, completion->choices) {
    free(*choice);
  }
  free((void *)completion->choices.items);
}
