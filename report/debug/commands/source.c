/* Source files, with the ops that their lines ran. */
#include "report/debug/commands/commands.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_PER_LINE 10

/* An op counts for each line on its stack, but only once for each. */
struct use {
  struct frame frame;
  const struct traced_op *op;
};

typedef LIST(struct use) use_list;

static int compare_uses(const void *left, const void *right) {
  const struct use *a = left, *b = right;
  int order = COMPARE(a->frame.role, b->frame.role);
  order = order ? order : strcmp(a->frame.file, b->frame.file);
  order = order ? order : COMPARE(a->frame.line, b->frame.line);
  return order ? order : COMPARE(a->op->id, b->op->id);
}

static use_list gather_uses(struct session *session, const struct pattern *nodes) {
  static struct stack stack;
  use_list uses = {0};
  uint32_t site = 0;
  stack.count = 0;
  LIST_EACH (op, session->view.list.ops) {
    if (!pattern_allows(nodes, node_name(session, op)))
      continue;
    if (op->site != site)
      process_site(&session->process, site = op->site, &stack);
    for (uint32_t i = 0; i < stack.count; i++) {
      const struct frame *frame = &stack.frames[i];
      bool is_new = is_set(frame->file) && (frame->role != FRAME_SYSTEM || !i);
      for (uint32_t inner = 0; inner < i && is_new; inner++)
        is_new = !frame_same_place(frame, &stack.frames[inner]);
      if (is_new)
        *LIST_ADD(uses) = (struct use){*frame, op};
    }
  }
  LIST_SORT(uses, compare_uses);
  return uses;
}

static const struct use *end_of_file(const struct use *use, const use_list *uses) {
  const struct use *end = use;
  while (end < uses->items + uses->count && !strcmp(end->frame.file, use->frame.file))
    end++;
  return end;
}

static void add_file_row(struct session *session, struct table *table, const struct use *first,
                         const struct use *end) {
  static const char *const roles[] = {"yours", "library", "framework"};
  bool *is_counted = allocate(session->view.list.ops.count);
  size_t ops = 0, lines = 0;
  for (const struct use *use = first; use < end; use++) {
    bool *counted = &is_counted[use->op - session->view.list.ops.items];
    ops += !*counted;
    *counted = true;
    lines += use == first || use->frame.line != use[-1].frame.line;
  }
  free(is_counted);
  table_cell(table, "%zu", ops);
  table_cell(table, "%zu", lines);
  table_cell(table, "%s", roles[first->frame.role]);
  table_cell(table, "%s", path_inside(first->frame.file, session->process.info.directory));
  table_end_row(table);
}

static bool list_source(struct session *session) {
  struct pattern patterns[2] = {0};
  bool is_valid =
      words_pattern(&session->words, "--path_filter", &patterns[0], &session->error) &&
      words_pattern(&session->words, "--node_name_filter", &patterns[1], &session->error);
  if (is_valid) {
    use_list uses = gather_uses(session, &patterns[1]);
    struct table table = {.right_aligned = 3};
    table_row(&table, "ops", "lines", "whose", "file", NULL);
    for (const struct use *use = uses.items; use && use < uses.items + uses.count;
         use = end_of_file(use, &uses))
      if (pattern_allows(&patterns[0], use->frame.file))
        add_file_row(session, &table, use, end_of_file(use, &uses));
    say_table(&session->screen, &table);
    free(uses.items);
  }
  patterns_free(patterns, 2);
  return is_valid;
}

const struct command command_list_source = {
    {"ls", "list_source"},
    .summary = "list the source files that made the step's ops",
    .flags = (const struct flag[]){{"-p", "--path_filter", "REGEX", "only files that match"},
                                   {"-n", "--node_name_filter", "REGEX", "only nodes that match"},
                                   {0}},
    .run = list_source};

/* Returns the first use of a later line. */
static const struct use *say_ops_of_line(struct session *session, const struct use *use,
                                         const struct use *end, uint32_t line, uint64_t most) {
  struct screen *screen = &session->screen;
  uint64_t count = 0;
  for (; use < end && use->frame.line == line; use++) {
    uint32_t shown = flag(session, "--tensors") ? use->op->output_count : 1;
    for (struct tensor output = {use->op, 0, false}; output.slot < shown; output.slot++) {
      if (count++ >= most)
        continue;
      say_part(screen, "      :   %s",
               flag(session, "--tensors") ? tensor_name(session, output)
                                          : node_name(session, use->op));
      if (output.slot < use->op->output_count)
        say_part(screen, "  %s  %s", TEXT_OF(text_add_tensor_type, tensor_facts(output)),
                 TEXT_OF(text_add_health, tensor_facts(output)));
      say_end(screen);
    }
  }
  if (count > most)
    say(screen, "      :   and %" PRIu64 " more; -m raises the limit", count - most);
  return use;
}

static void say_file(struct session *session, const struct use *use, const struct use *end,
                     uint64_t first_line, uint64_t most) {
  char *text = NULL;
  size_t capacity = 0;
  const char *name = use->frame.file;
  FILE *file = process_open_source(&session->process, name);
  say(&session->screen, "%s, with the ops of step %" PRIu64, name, session->view.step);
  if (!file)
    say(&session->screen,
        "(the file has changed or is elsewhere, so these are the lines that the run saved)");
  while (use < end && use->frame.line < first_line)
    use++;
  for (uint32_t line = 1; file && getline(&text, &capacity, file) >= 0; line++) {
    text[strcspn(text, "\r\n")] = '\0';
    if (line >= first_line)
      say(&session->screen, "%5" PRIu32 " | %s", line, text);
    use = say_ops_of_line(session, use, end, line, most);
  }
  while (use < end) {
    say(&session->screen, "%5" PRIu32 " | %s", use->frame.line,
        use->frame.text ? use->frame.text : "");
    use = say_ops_of_line(session, use, end, use->frame.line, most);
  }
  free(text);
  if (file)
    fclose(file);
}

static bool is_file_named(const char *file, const char *name) {
  name += starts_with(name, "./") ? 2 : 0;
  size_t length = strlen(file), wanted = strlen(name);
  return !wanted || !strcmp(file, name) ||
         (length > wanted && file[length - wanted - 1] == '/' &&
          !strcmp(file + length - wanted, name));
}

static bool print_source(struct session *session) {
  const char *name = session->words.operand;
  uint64_t first_line = 1, most = DEFAULT_PER_LINE;
  if (!words_count(&session->words, "--line_begin", &first_line, &session->error) ||
      !words_count(&session->words, "--max_elements_per_line", &most, &session->error))
    return false;
  use_list uses = gather_uses(session, &(struct pattern){0});
  size_t found = 0;
  while (found < uses.count && !is_file_named(uses.items[found].frame.file, name))
    found++;
  if (found < uses.count)
    say_file(session, &uses.items[found], end_of_file(&uses.items[found], &uses),
             first_line ? first_line : 1, most);
  free(uses.items);
  return found < uses.count ||
         SESSION_FAIL(session, name, "no op of this step came from such a file; `ls` lists them");
}

const struct command command_print_source = {
    {"ps", "print_source"},
    OPERAND_FILE,
    "[FILE]",
    "print a source file with the ops of each line",
    (const struct flag[]){
        {"-t", "--tensors", NULL, "name the tensors, not the nodes"},
        {"-b", "--line_begin", "N", "start at this line"},
        {"-m", "--max_elements_per_line", "N", "at most N for a line; 10 by default"},
        {0}},
    print_source};
