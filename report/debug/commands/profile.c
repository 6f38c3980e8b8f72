/* The times of the step's ops. */
#include "report/debug/commands/commands.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BY_OP_TIME, BY_EXEC_TIME, BY_NODE, BY_TYPE, BY_START, BY_LINE };
enum { DEVICES, NODES, TYPES, FILES, PATTERN_COUNT };

struct request {
  struct session *session;
  struct pattern patterns[PATTERN_COUNT];
  struct range lines;
  double least_ns, most_ns;
  int order, unit;
  bool is_reversed;
};

static const char *const units[] = {"us", "ms", "s", NULL};

static bool take_time(const char **cursor, double *ns) {
  if (!take_number(cursor, ns))
    return false;
  *ns *= take_token(cursor, "ms") ? 1e6 : take_token(cursor, "s") ? 1e9 : 1e3;
  take_token(cursor, "us");
  return true;
}

/* >5ms, <=1s, or [1ms,5ms] */
static bool take_interval(struct request *request, const char *full) {
  const char *at = flag(request->session, full);
  if (!at)
    return true;
  bool is_valid;
  if (take_token(&at, ">=") || take_token(&at, ">"))
    is_valid = take_time(&at, &request->least_ns);
  else if (take_token(&at, "<=") || take_token(&at, "<"))
    is_valid = take_time(&at, &request->most_ns);
  else
    is_valid = take_token(&at, "[") && take_time(&at, &request->least_ns) && take_token(&at, ",") &&
               take_time(&at, &request->most_ns) && take_token(&at, "]");
  return (is_valid && !*at) ||
         SESSION_FAIL(request->session, at,
                      "expected an interval such as >5ms, <100us or [1ms,2s]");
}

static bool is_wanted(const struct request *request, const struct traced_op *op) {
  struct session *session = request->session;
  const struct frame *source = process_source(&session->process, op->site);
  const struct traced_tensor *output =
      op->output_count ? op_outputs(op) : &(struct traced_tensor){0};
  return pattern_allows(&request->patterns[DEVICES],
                        TEXT_OF(text_addf, "/device:%s:%" PRIu32, device_type_name(output->device),
                                output->device_index)) &&
         pattern_allows(&request->patterns[NODES], node_name(session, op)) &&
         pattern_allows(&request->patterns[TYPES], node_type(session, op)) &&
         pattern_allows(&request->patterns[FILES], source->file) &&
         range_holds(request->lines, source->line) &&
         (double)op->duration_ns >= request->least_ns &&
         (double)op->duration_ns <= request->most_ns;
}

static int compare_ops(const void *left, const void *right, void *context) {
  const struct request *request = context;
  struct session *session = request->session;
  const struct traced_op *a = *(const struct traced_op *const *)left,
                         *b = *(const struct traced_op *const *)right;
  int order = request->order <= BY_EXEC_TIME ? COMPARE(b->duration_ns, a->duration_ns)
              : request->order == BY_NODE ? strverscmp(node_name(session, a), node_name(session, b))
              : request->order == BY_TYPE ? strcmp(node_type(session, a), node_type(session, b))
              : request->order == BY_LINE
                  ? strverscmp(node_place(session, a), node_place(session, b))
                  : 0;
  order = order ? order : COMPARE(a->id, b->id);
  return request->is_reversed ? -order : order;
}

static void say_request(struct request *request) {
  struct session *session = request->session;
  LIST(const struct traced_op *) ops = {0};
  double total_ns = 0, scale = pow(1000, request->unit + 1);
  LIST_EACH (op, session->view.list.ops) {
    if (is_wanted(request, op)) {
      *LIST_ADD(ops) = op;
      total_ns += (double)op->duration_ns;
    }
  }
  say(&session->screen, "%s of step %" PRIu64 " took %s",
      TEXT_OF(text_add_counted, ops.count, "op"), session->view.step,
      TEXT_OF(text_add_duration, total_ns));
  if (!ops.count)
    return;
  qsort_r((void *)ops.items, ops.count, sizeof *ops.items, compare_ops, request);
  struct table table = {.right_aligned = 3};
  table_cell(&table, "time (%s)", units[request->unit]);
  table_row(&table, "share", "node", "op type", "line", NULL);
  LIST_EACH (op, ops) {
    table_cell(&table, "%.*f", 1 + 2 * request->unit, (double)(*op)->duration_ns / scale);
    table_cell(&table, "%.1f%%", total_ns > 0 ? 100 * (double)(*op)->duration_ns / total_ns : 0);
    table_cell(&table, "%s", node_name(session, *op));
    table_cell(&table, "%s", node_type(session, *op));
    table_cell(&table, "%s", node_place(session, *op));
    table_end_row(&table);
  }
  say_table(&session->screen, &table);
  free((void *)ops.items);
}

void say_profile(struct session *session) {
  say_request(&(struct request){session, .lines = RANGE_ALL, .most_ns = INFINITY});
}

static bool list_profile(struct session *session) {
  static const char *const orders[] = {"op_time",    "exec_time", "node", "op_type",
                                       "start_time", "line",      NULL};
  static const char *const pattern_flags[] = {"--device_name_filter", "--node_name_filter",
                                              "--op_type_filter", "--file_path_filter"};
  const struct words *words = &session->words;
  struct syntax_error *error = &session->error;
  struct request request = {session, .lines = RANGE_ALL, .most_ns = INFINITY,
                            .is_reversed = flag(session, "--reverse")};
  bool is_valid = words_choice(words, "--sort_by", orders, &request.order, error) &&
                  words_choice(words, "--time_unit", units, &request.unit, error) &&
                  words_count(words, "--min_lineno", &request.lines.first, error) &&
                  words_count(words, "--max_lineno", &request.lines.last, error) &&
                  take_interval(&request, "--execution_time") &&
                  take_interval(&request, "--op_time");
  for (size_t i = 0; i < PATTERN_COUNT && is_valid; i++)
    is_valid = words_pattern(words, pattern_flags[i], &request.patterns[i], error);
  if (is_valid)
    say_request(&request);
  patterns_free(request.patterns, PATTERN_COUNT);
  return is_valid;
}

const struct command command_list_profile = {
    {"lp", "list_profile"},
    .summary = "list the step's ops by their time on the host",
    .flags =
        (const struct flag[]){
            {"-d", "--device_name_filter", "REGEX", "only devices that match"},
            {"-n", "--node_name_filter", "REGEX", "only nodes that match"},
            {"-t", "--op_type_filter", "REGEX", "only op types that match"},
            {"-f", "--file_path_filter", "REGEX", "only ops from files that match"},
            {NULL, "--min_lineno", "N", "only from this line on"},
            {NULL, "--max_lineno", "N", "only up to this line"},
            {"-e", "--execution_time", "INTERVAL", "only ops that took so long, as in >5ms"},
            {"-o", "--op_time", "INTERVAL", "the same"},
            {"-s", "--sort_by", "KEY", "op_time, node, op_type, start_time or line"},
            {"-r", "--reverse", NULL, "in reverse order"},
            {NULL, "--time_unit", "UNIT", "us, ms or s"},
            {0}},
    .run = list_profile};
