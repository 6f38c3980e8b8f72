/* Moves through the run: by letting the program go on, or by replaying its trace. */
#include "report/debug/commands/commands.h"

#include <inttypes.h>
#include <string.h>

#define TENSORS_SHOWN 12

static void say_op_just_run(struct session *session, uint64_t op_id) {
  const struct traced_op *op = session_op(session, op_id);
  if (!op)
    return;
  session->focus = (struct tensor_key){op_id, 0, false};
  const struct frame *source = process_source(&session->process, op->site);
  say_part(&session->screen, "step %" PRIu64 ", %s: %s at %s", op->step, phase_name(op->phase),
           node_name(session, op), node_place(session, op));
  if (op->output_count)
    say_part(&session->screen, " -> %s %s", TEXT_OF(text_add_tensor_type, op_outputs(op)),
             TEXT_OF(text_add_health, op_outputs(op)));
  say_end(&session->screen);
  if (is_set(source->text))
    say(&session->screen, "%5" PRIu32 " | %s", source->line, source->text);
}

static void say_step(struct session *session, const char *lead) {
  const struct view *view = &session->view;
  struct step_record record;
  say_part(&session->screen, "%s step %" PRIu64 ": %s", lead, view->step,
           TEXT_OF(text_add_counted, view->list.ops.count, "op"));
  if (process_step(&session->process, view->step, &record) && record.has_loss)
    say_part(&session->screen, ", loss %s", TEXT_OF(text_add_number, record.loss));
  say_end(&session->screen);
  if (view->is_part && view->list.ops.count)
    say(&session->screen,
        "the step is too long to hold whole: this is ops #%" PRIu64 " to #%" PRIu64
        ", and `goto #ID` shows another part",
        view->list.ops.items[0].id, view->list.ops.items[view->list.ops.count - 1].id);
}

void catch_up_with_program(struct session *session) {
  const struct debug_news *news = &session->live->news;
  if (!news->folder[0])
    return;
  session_load(session, news->folder);
  session->focus = (struct tensor_key){news->passed_op, news->passed_slot, false};
  if (view_op(session, news->passed_op, UINT64_MAX) || news->event == DEBUG_STARTING)
    return;
  bool has_ended = session->live->link < 0 || news->event == DEBUG_ENDING;
  if (has_ended)
    view_last_step(session);
  else if (news->event == DEBUG_AFTER_OP)
    view_op(session, news->op_id, UINT64_MAX);
  else if (news->step >= session->index.steps.first)
    view_step(session, news->step);
}

void say_position(struct session *session) {
  struct screen *screen = &session->screen;
  const struct live *live = session->live;
  if (!live) {
    if (session->view.list.ops.count)
      say_step(session, "at");
  } else if (live->link < 0) {
    say(screen, "the program has ended with status %d; its trace can still be read", live->status);
  } else if (live->news.event == DEBUG_STARTING) {
    say(screen, "paused before the first op of process %" PRIu64, live->news.pid);
  } else if (!session->view.list.ops.count) {
    say(screen,
        "paused in step %" PRIu64 ", of which the trace has no op; see TFC_STEPS and TFC_DIR",
        live->news.step);
  } else if (live->news.event == DEBUG_AFTER_OP) {
    say_op_just_run(session, live->news.op_id);
  } else {
    say_step(session,
             live->news.event == DEBUG_ENDING ? "paused as the program ends, at" : "paused after");
  }
}

static void add_name_test(struct text *text, const char *test, const char *pattern) {
  if (!pattern)
    return;
  text_addf(text, "%s%s ", text->length ? " && " : "", test);
  text_add_filter_string(text, pattern);
}

/* The flags, as filters. */
static void write_order(const struct session *session, struct debug_order *order) {
  struct text until = TEXT_OVER(order->until), keep = TEXT_OVER(order->keep);
  add_name_test(&keep, "name ~", flag(session, "--node_name_filter"));
  add_name_test(&keep, "op ~", flag(session, "--op_type_filter"));
  add_name_test(&keep, "dtype ~", flag(session, "--tensor_dtype_filter"));
  if (flag(session, "--till_filter_pass")) {
    text_addf(&until, "(%s)%s%s", flag(session, "--till_filter_pass"), keep.length ? " && " : "",
              order->keep);
    add_name_test(&until, "name !~", flag(session, "--filter_exclude_node_names"));
  }
}

struct run_result {
  bool has_passed, has_ended;
  uint64_t undecided;
};

static bool run_program(struct session *session, struct debug_order *order,
                        struct run_result *result) {
  struct live *live = session->live;
  if (live->link < 0)
    return SESSION_FAIL(session, session->words.text,
                        "the program has ended; `goto` shows any step");
  live_run(live, order);
  if (live->link >= 0 && live->news.complaint[0])
    return SESSION_FAIL(session, session->words.text, "the program says: %s", live->news.complaint);
  catch_up_with_program(session);
  result->has_passed = live->link >= 0 && live->news.passed_op;
  result->has_ended = live->link < 0 || live->news.event == DEBUG_ENDING;
  say_position(session);
  return true;
}

static bool has_passing_output(struct session *session, const struct traced_op *op,
                               const struct filter *filter, struct run_result *result) {
  for (struct tensor output = {op, 0, false}; filter && output.slot < op->output_count;
       output.slot++) {
    enum truth truth = values_test(session, output, filter);
    result->undecided += truth == TRUTH_UNKNOWN;
    if (truth == TRUTH_YES)
      return true;
  }
  return false;
}

static uint64_t step_of_next_finding(struct session *session, uint64_t step) {
  uint64_t next = UINT64_MAX;
  const struct finding *finding;
  for (size_t i = 0; (finding = session_finding(session, i)); i++)
    next = finding->reached_step >= step && finding->reached_step < next ? finding->reached_step
                                                                         : next;
  return next;
}

/* Returns the op to bring into view, and moves the position to where the program would pause. */
static uint64_t replay_ops(struct session *session, const struct debug_order *order,
                           const struct filter *until, struct run_result *result) {
  struct op_cursor cursor = {&session->index, .next_id = session->position + 1};
  const struct traced_op *op = op_cursor_peek(&cursor);
  uint64_t step = op ? op->step : 0, steps = 1, ops = 0, shown = session->position;
  uint64_t last_step = order->until_finding ? step_of_next_finding(session, step) : UINT64_MAX;
  for (; op && !(order->ops && ops == order->ops);
       cursor.position++, op = op_cursor_peek(&cursor)) {
    if (op->step > step && (result->has_passed || steps++ == order->steps || step >= last_step))
      break;
    step = op->step > step ? op->step : step;
    session->position = op->id;
    ops++;
    if (!result->has_passed) {
      shown = op->id;
      result->has_passed = has_passing_output(session, op, until, result);
    }
  }
  result->has_ended = !op;
  op_list_free(&cursor.block);
  return shown;
}

static bool replay(struct session *session, const struct debug_order *order,
                   struct run_result *result) {
  struct syntax_error error = {0};
  struct filter *until =
      order->until[0] ? filter_parse(order->until, (struct filter_context){0}, &error) : NULL;
  if (error.at)
    return SESSION_FAIL(session, session->words.text, "%s", error.message);
  uint64_t shown = replay_ops(session, order, until, result);
  filter_free(until);
  session->focus = (struct tensor_key){0};
  if (result->has_ended && !result->has_passed && !order->ops)
    view_last_step(session);
  else
    view_op(session, shown, session->position);
  if (order->ops)
    say_op_just_run(session, shown);
  else
    say_position(session);
  if (result->has_ended)
    say(&session->screen, "this is the end of the trace; `goto start` replays it again");
  return true;
}

static bool advance(struct session *session, struct debug_order *order, struct run_result *result) {
  bool keeps = !flag(session, "--no_debug") && !flag(session, "--profile");
  order->keep_bytes = keeps ? session->keep_bytes : 0;
  return session->live ? run_program(session, order, result) : replay(session, order, result);
}

static void say_outcome(struct session *session, const struct selection *selection,
                        const struct run_result *result) {
  struct screen *screen = &session->screen;
  if (flag(session, "--profile")) {
    say_profile(session);
  } else if (selection->filter && !result->has_passed) {
    say(screen, "no tensor passed %s", flag(session, "--till_filter_pass"));
    if (result->undecided)
      say(screen, "but %s could not be tested without values, which TFC_WATCH keeps",
          TEXT_OF(text_add_counted, result->undecided, "tensor"));
  } else if (flag(session, "--till_finding")) {
    const struct finding *finding = session_finding(session, 0);
    say(screen, "%s", finding ? TEXT_OF(text_add_headline, finding) : "there was no finding");
  } else if (!flag(session, "--no_debug") && session->view.list.ops.count) {
    say_selection(session, selection, TENSORS_SHOWN);
  }
}

static bool take_times(struct session *session, uint64_t *times) {
  const char *typed = *session->words.operand ? session->words.operand : flag(session, "--times");
  return !typed || (parse_count(typed, times, &session->error) &&
                    (*times || SESSION_FAIL(session, typed, "expected 1 or more")));
}

static bool run(struct session *session) {
  static struct debug_order order;
  struct selection selection;
  struct run_result result = {0};
  order = (struct debug_order){.until_finding = flag(session, "--till_finding")};
  order.steps = !order.until_finding && !flag(session, "--till_filter_pass");
  if (!take_times(session, &order.steps) || !selection_parse(session, &selection))
    return false;
  write_order(session, &order);
  bool has_run = advance(session, &order, &result);
  if (has_run)
    say_outcome(session, &selection, &result);
  selection_free(&selection);
  return has_run;
}

const struct command command_run = {
    {"run", "r"},
    .summary = "run one step, or until something happens",
    .flags =
        (const struct flag[]){
            {"-t", "--times", "N", "run N steps, and keep the values of the last"},
            {"-f", "--till_filter_pass", "FILTER", "run until a step in which a tensor passes"},
            {"-F", "--till_finding", NULL, "run until a step with a new finding"},
            {"-fenn", "--filter_exclude_node_names", "REGEX", "nodes that -f leaves out"},
            {"-n", "--no_debug", NULL, "keep no values"},
            {"-p", "--profile", NULL, "keep no values, and list the ops' times"},
            {NULL, "--node_name_filter", "REGEX", "keep and test only nodes of such names"},
            {NULL, "--op_type_filter", "REGEX", "keep and test only ops of such types"},
            {NULL, "--tensor_dtype_filter", "REGEX", "keep and test only tensors of such types"},
            {0}},
    .run = run};

static bool step(struct session *session) {
  static struct debug_order order;
  order = (struct debug_order){.ops = 1};
  return take_times(session, &order.ops) && advance(session, &order, &(struct run_result){0});
}

const struct command command_step = {
    {"step", "s", "st"},
    OPERAND_OTHER,
    "[N]",
    "run one op",
    (const struct flag[]){{"-t", "--times", "N", "run N ops"}, {0}},
    step};

static bool run_to_end(struct session *session) {
  static struct debug_order order;
  order = (struct debug_order){0};
  return session->live ? run_program(session, &order, &(struct run_result){0})
                       : replay(session, &order, &(struct run_result){0});
}

const struct command command_continue = {
    {"continue", "c", "cont"}, .summary = "run to the end, or until Ctrl-C", .run = run_to_end};

static bool go_to(struct session *session) {
  const char *target = session->words.operand;
  const struct op_list *list = &session->view.list;
  struct tensor tensor;
  uint64_t wanted = 0;
  bool is_start = !strcmp(target, "start");
  if (*target == '@' || *target == '#') {
    if (!find_node(session, target, strlen(target), 0, &tensor))
      return false;
    session->focus = tensor_key_of(tensor);
    if (!view_op(session, session->focus.op_id, UINT64_MAX))
      return SESSION_FAIL(session, target, "the trace does not have that op's step");
  } else if (!is_start && !parse_count(target, &wanted, &(struct syntax_error){0})) {
    return SESSION_FAIL(session, target, "expected a step, #ID, @origin or start");
  } else if (!session->index.op_count) {
    return SESSION_FAIL(session, target, "the trace has no op");
  } else if (!(is_start || range_holds(session->index.steps, wanted)) ||
             !view_step(session, wanted)) {
    return SESSION_FAIL(session, target, "the trace has the ops of steps %" PRIu64 " to %" PRIu64,
                        session->index.steps.first, session->index.steps.last);
  } else {
    session->focus = (struct tensor_key){0};
  }
  session->position = is_start || !list->ops.count ? 0 : list->ops.items[list->ops.count - 1].id;
  say_step(session, "at");
  return true;
}

const struct command command_goto = {{"goto", "g"},
                                     OPERAND_OTHER,
                                     "STEP | #ID | @origin | start",
                                     "show another step of the trace; a replay goes on from there",
                                     .run = go_to};

static bool run_info(struct session *session) {
  struct screen *screen = &session->screen;
  const struct process *process = &session->process;
  if (session->has_process)
    say(screen, "rank %" PRIu32 ", pid %" PRIu64 " on %s: %s", process->info.rank,
        process->info.pid, process->info.host, process->info.command);
  if (session->index.op_count)
    say(screen, "%s has %s of steps %" PRIu64 " to %" PRIu64, session->run_folder,
        TEXT_OF(text_add_counted, session->index.op_count, "op"), session->index.steps.first,
        session->index.steps.last);
  if (session->live)
    say_position(session);
  if (session->view.list.ops.count) {
    say_step(session, "in view is");
    say_feeds(session);
  }
  return true;
}

const struct command command_run_info = {{"ri", "run_info"},
                                         .summary =
                                             "show the process, the step, its loss and its feeds",
                                         .run = run_info};
