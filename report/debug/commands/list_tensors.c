#include "report/debug/commands/commands.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FEEDS_SHOWN 200

bool selection_parse(struct session *session, struct selection *selection) {
  const struct words *words = &session->words;
  struct syntax_error *error = &session->error;
  const char *source = flag(session, "--tensor_filter");
  source = source ? source : flag(session, "--till_filter_pass");
  *selection = (struct selection){0};
  if (words_pattern(words, "--node_name_filter", &selection->name, error) &&
      words_pattern(words, "--op_type_filter", &selection->type, error) &&
      words_pattern(words, "--tensor_dtype_filter", &selection->dtype, error) &&
      words_pattern(words, "--filter_exclude_node_names", &selection->excluded, error) &&
      (!source || (selection->filter = filter_parse(source, (struct filter_context){0}, error))))
    return true;
  selection_free(selection);
  return false;
}

void selection_free(struct selection *selection) {
  struct pattern patterns[] = {selection->name, selection->type, selection->dtype,
                               selection->excluded};
  patterns_free(patterns, ARRAY_LENGTH(patterns));
  filter_free(selection->filter);
}

static enum truth selects(struct session *session, const struct selection *selection,
                          struct tensor output) {
  const char *name = node_name(session, output.op), *type = node_type(session, output.op);
  if (!pattern_allows(&selection->name, name) ||
      !(pattern_allows(&selection->type, type) ||
        pattern_allows(&selection->type, short_op_name(type))) ||
      !pattern_allows(&selection->dtype, dtype_info(tensor_facts(output)->dtype)->name) ||
      (selection->excluded.is_given && pattern_allows(&selection->excluded, name)))
    return TRUTH_NO;
  return selection->filter ? values_test(session, output, selection->filter) : TRUTH_YES;
}

enum order { BY_TIME, BY_SIZE, BY_TYPE, BY_NAME, BY_ABSMAX };

struct sorting {
  struct session *session;
  int order;
  bool is_reversed;
};

static uint64_t bytes_of(const struct traced_tensor *facts) {
  return shape_elements(facts->shape, facts->rank) * dtype_info(facts->dtype)->size;
}

static int compare_tensors(const void *left, const void *right, void *context) {
  const struct sorting *sorting = context;
  const struct session *session = sorting->session;
  const struct tensor *a = left, *b = right;
  const struct traced_tensor *a_facts = tensor_facts(*a), *b_facts = tensor_facts(*b);
  int order = 0;
  if (sorting->order == BY_SIZE)
    order = COMPARE(bytes_of(a_facts), bytes_of(b_facts));
  else if (sorting->order == BY_TYPE)
    order = strcmp(node_type(session, a->op), node_type(session, b->op));
  else if (sorting->order == BY_NAME)
    order = strverscmp(node_name(session, a->op), node_name(session, b->op));
  else if (sorting->order == BY_ABSMAX)
    order = COMPARE(a_facts->classes ? INFINITY : a_facts->absmax,
                    b_facts->classes ? INFINITY : b_facts->absmax);
  order = order            ? order
          : a->op != b->op ? COMPARE(a->op->id, b->op->id)
                           : COMPARE(a->slot, b->slot);
  return sorting->is_reversed ? -order : order;
}

static void add_row(struct session *session, struct table *table, struct tensor tensor) {
  const struct traced_tensor *facts = tensor_facts(tensor);
  uint64_t start_ns = session->view.list.ops.items[0].start_ns, at_ns = tensor.op->start_ns;
  const char *label = tensor_label(session, tensor);
  table_cell(table, "%.3f", at_ns > start_ns ? (double)(at_ns - start_ns) / 1e6 : 0);
  table_cell(table, "%s", TEXT_OF(text_add_size, (double)bytes_of(facts)));
  table_cell(table, "%s", node_type(session, tensor.op));
  table_cell(table, *label ? "%s (%s)" : "%s%s", tensor_name(session, tensor), label);
  table_cell(table, "%s", TEXT_OF(text_add_tensor_type, facts));
  struct tensor written;
  if (tensor.is_input && tensor_source(session, tensor, &written))
    facts = tensor_facts(written);
  table_cell(table, "%s", facts->is_alias ? "a view" : TEXT_OF(text_add_health, facts));
  table_end_row(table);
}

static void say_rows(struct session *session, const struct tensor *tensors, size_t count,
                     size_t most) {
  struct table table = {.right_aligned = 3};
  if (!count)
    return;
  table_row(&table, "t (ms)", "size", "op type", "tensor", "shape", "values", NULL);
  for (size_t i = 0; i < count && i < most; i++)
    add_row(session, &table, tensors[i]);
  say_table(&session->screen, &table);
  if (count > most)
    say(&session->screen, "  and %s more, which `lt` lists", TEXT_OF(text_add_count, count - most));
}

/* A graph may run a gradient before the forward op whose fault it shares. */
static void set_focus(struct session *session, const struct tensor *passed, size_t count) {
  const struct finding *finding = session_finding(session, 0);
  for (size_t i = 0; i < count; i++)
    if (!i || (finding && passed[i].op->id == finding->op_id && passed[i - 1].op != passed[i].op))
      session->focus = tensor_key_of(passed[i]);
}

static void say_sorted(struct session *session, const struct selection *selection, size_t most,
                       struct sorting sorting) {
  LIST(struct tensor) picked = {0};
  size_t undecided = 0;
  LIST_EACH (op, session->view.list.ops) {
    for (struct tensor output = {op, 0, false}; output.slot < op->output_count; output.slot++) {
      enum truth truth = selects(session, selection, output);
      undecided += truth == TRUTH_UNKNOWN;
      if (truth == TRUTH_YES)
        *LIST_ADD(picked) = output;
    }
  }
  if (selection->filter)
    set_focus(session, picked.items, picked.count);
  if (picked.count)
    qsort_r(picked.items, picked.count, sizeof *picked.items, compare_tensors, &sorting);
  say(&session->screen, "%s%s in %sstep %" PRIu64 "%s",
      TEXT_OF(text_add_counted, picked.count, "tensor"),
      !selection->filter  ? ""
      : picked.count == 1 ? " passes the filter"
                          : " pass the filter",
      session->view.is_part ? "this part of " : "", session->view.step, picked.count ? ":" : "");
  say_rows(session, picked.items, picked.count, most);
  if (undecided)
    say(&session->screen, "%s could not be tested without values, which TFC_WATCH keeps",
        TEXT_OF(text_add_counted, undecided, "tensor"));
  free(picked.items);
}

void say_selection(struct session *session, const struct selection *selection, size_t most) {
  say_sorted(session, selection, most, (struct sorting){session, BY_TIME, false});
}

static bool is_data(const struct traced_op *op, const struct traced_tensor *output) {
  return op->phase == PHASE_INPUT && !output->is_alias && dtype_info(output->dtype)->size;
}

static bool marks_its_data(const struct session *session) {
  LIST_EACH (op, session->view.list.ops) {
    if (op->output_count && is_data(op, op_outputs(op)))
      return true;
  }
  return false;
}

/* The data that the step takes in. Failing any, what it reads that no op has made. */
void say_feeds(struct session *session) {
  LIST(struct tensor) feeds = {0};
  bool is_marked = marks_its_data(session);
  LIST_EACH (op, session->view.list.ops) {
    for (uint32_t i = 0; i < op->input_count + op->output_count && feeds.count <= FEEDS_SHOWN;
         i++) {
      const struct traced_tensor *facts = &op->tensors[i];
      bool is_input = i < op->input_count;
      if (is_input ? !is_marked && !facts->producer && dtype_info(facts->dtype)->size
                   : is_data(op, facts))
        *LIST_ADD(feeds) = (struct tensor){op, is_input ? i : i - op->input_count, is_input};
    }
  }
  say(&session->screen,
      feeds.count > FEEDS_SHOWN ? "the first %zu feeds:"
      : feeds.count             ? "feeds (%zu):"
                                : "%zu feeds",
      feeds.count);
  say_rows(session, feeds.items, feeds.count, SIZE_MAX);
  free(feeds.items);
}

static bool list_tensors(struct session *session) {
  static const char *const orders[] = {"timestamp",   "dump_size", "op_type",
                                       "tensor_name", "absmax",    NULL};
  struct sorting sorting = {session, BY_TIME, flag(session, "--reverse")};
  struct selection selection;
  if (!words_choice(&session->words, "--sort_by", orders, &sorting.order, &session->error) ||
      !selection_parse(session, &selection))
    return false;
  if (session->view.list.ops.count)
    say_sorted(session, &selection, SIZE_MAX, sorting);
  else
    say(&session->screen, "no op is in view yet; `run` runs a step");
  selection_free(&selection);
  return true;
}

const struct command command_list_tensors = {
    {"lt", "list_tensors"},
    .summary = "list the tensors of the step",
    .flags =
        (const struct flag[]){
            {"-f", "--tensor_filter", "FILTER", "only those that pass, such as has_inf_or_nan"},
            {"-n", "--node_name_filter", "REGEX", "only those whose node's name matches"},
            {"-t", "--op_type_filter", "REGEX", "only those whose op's type matches"},
            {"-fenn", "--filter_exclude_node_names", "REGEX", "leave out nodes that match"},
            {"-s", "--sort_by", "KEY", "timestamp, dump_size, op_type, tensor_name or absmax"},
            {"-r", "--reverse", NULL, "in reverse order"},
            {0}},
    .run = list_tensors};
