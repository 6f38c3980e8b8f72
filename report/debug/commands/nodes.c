/* An op and its neighbours. */
#include "report/debug/commands/commands.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 200

static bool find_operand(struct session *session, struct tensor *tensor) {
  const char *name = session->words.operand;
  return find_node(session, name, strlen(name), 0, tensor);
}

/* "loss/softmax:0 [softmax] at train.c:112" */
static void say_producer(struct session *session, struct tensor input, bool with_type) {
  struct screen *screen = &session->screen;
  struct tensor output;
  if (!tensor_source(session, input, &output)) {
    const struct finding_operand *operand = values_operand(session, input);
    if (operand && is_set(operand->producer))
      say_part(screen, "%s [%s] at %s", tensor_name(session, input), operand->producer,
               TEXT_OF(text_add_place, &operand->producer_source, NULL));
    else
      say_part(screen, "%s, which no traced op wrote", tensor_name(session, input));
    return;
  }
  say_part(screen, "%s", tensor_name(session, output));
  if (with_type || !view_holds(session, output.op))
    say_part(screen, " [%s]", node_type(session, output.op));
  say_part(screen, " at %s", node_place(session, output.op));
  if (output.op->step != input.op->step)
    say_part(screen, " in step %" PRIu64, output.op->step);
  if (tensor_facts(output)->classes)
    say_part(screen, ", %s", TEXT_OF(text_add_health, tensor_facts(output)));
}

static bool reads(const struct traced_op *reader, const struct traced_op *writer) {
  for (uint32_t i = 0; i < reader->input_count; i++)
    if (reader->tensors[i].producer == writer->id)
      return true;
  return false;
}

static void say_tensors(struct session *session, const struct traced_op *op, bool is_input) {
  struct screen *screen = &session->screen;
  uint32_t count = is_input ? op->input_count : op->output_count;
  say(screen, "  %s%s", TEXT_OF(text_add_counted, count, is_input ? "input" : "output"),
      count ? ":" : "");
  for (struct tensor tensor = {op, 0, is_input}; tensor.slot < count; tensor.slot++) {
    const struct traced_tensor *facts = tensor_facts(tensor);
    const char *label = tensor_label(session, tensor);
    say_part(screen, "    %s%s%s  ", label, *label ? " " : "",
             TEXT_OF(text_add_tensor_type, facts));
    if (is_input)
      say_producer(session, tensor, true);
    else
      say_part(screen, "%s  %s%s", tensor_name(session, tensor),
               facts->is_alias ? "a view" : TEXT_OF(text_add_health, facts),
               facts->is_state ? ", updates lasting state" : "");
    say_end(screen);
  }
}

static void say_recipients(struct session *session, const struct traced_op *op) {
  size_t count = 0;
  LIST_EACH (reader, session->view.list.ops) {
    if (!reads(reader, op))
      continue;
    if (!count++)
      say(&session->screen, "  read by:");
    say(&session->screen, "    %s [%s] at %s", node_name(session, reader),
        node_type(session, reader), node_place(session, reader));
  }
}

static void say_attributes(struct session *session, const struct traced_op *op) {
  static const char *const regions[] = {[REGION_UNSEEN] = "only its inputs and outputs were seen",
                                        [REGION_REPLAYED] = "it was replayed op by op",
                                        [REGION_INSIDE] = "this op is part of a replay"};
  struct screen *screen = &session->screen;
  const struct finding *origin = session_origin_at(session, op->id);
  say(screen, "  attributes:");
  say(screen, "    id        #%" PRIu64, op->id);
  say(screen, "    scope     %s", op->scope ? process_name(&session->process, op->scope) : "none");
  if (op->input_count + op->output_count) {
    const struct traced_tensor *last = &op->tensors[op->input_count + op->output_count - 1];
    say(screen, "    device    %s:%" PRIu32, device_type_name(last->device), last->device_index);
  }
  say(screen, "    thread    %" PRIu32, op->thread);
  say(screen, "    time      %s", TEXT_OF(text_add_duration, (double)op->duration_ns));
  /* Before format 3, only an origin has its scalars. */
  for (uint32_t i = 0; i < (origin ? origin->scalar_count : op->scalar_count); i++)
    say(screen, "    scalar %" PRIu32 "  %.9g", i, origin ? origin->scalars[i] : op->scalars[i]);
  if (op->collective.sequence)
    say(screen, "    group     %s, collective %" PRIu64,
        process_name(&session->process, op->collective.group), op->collective.sequence);
  if (op->region)
    say(screen, "    region    %s", regions[op->region]);
  if (op->omitted)
    say(screen, "    %s did not fit the trace", TEXT_OF(text_add_counted, op->omitted, "tensor"));
}

static void say_dumps(struct session *session, const struct traced_op *op) {
  say(&session->screen, "  dumps:");
  for (uint32_t i = 0; i < op->input_count + op->output_count; i++) {
    struct tensor tensor = {op, i < op->input_count ? i : i - op->input_count, i < op->input_count};
    struct values values;
    if (!values_find(session, tensor, &values)) {
      say(&session->screen, "    %s  not kept", tensor_name(session, tensor));
      continue;
    }
    say(&session->screen, "    %s  %s, kept by %s", tensor_name(session, tensor),
        TEXT_OF(text_add_size, (double)dense_bytes(&values.dense)), values.place);
    free((void *)values.dense.data);
  }
}

static void say_traceback(struct session *session, const struct traced_op *op) {
  static struct stack stack;
  struct screen *screen = &session->screen;
  const struct finding *origin = session_origin_at(session, op->id);
  if (origin)
    stack = origin->stack;
  else
    process_site(&session->process, op->site, &stack);
  say(screen, !stack.count       ? "  the trace has no stack for it"
              : op->forward_name ? "  traceback of its forward op, innermost call last:"
                                 : "  traceback, innermost call last:");
  for (uint32_t i = stack.count; i-- > 0;) {
    const struct frame *frame = &stack.frames[i];
    uint32_t folded = 0;
    while (folded <= i && frame[-(int)folded].role == FRAME_SYSTEM &&
           frame - folded != stack_source(&stack))
      folded++;
    if (folded) {
      say(screen, "    (%s of the framework or the system)",
          TEXT_OF(text_add_counted, folded, "frame"));
      i -= folded - 1;
      continue;
    }
    say_style(screen, frame == stack_source(&stack) ? STYLE_BOLD
                      : frame->role == FRAME_USER   ? STYLE_PLAIN
                                                    : STYLE_DIM);
    say_part(screen, "    %s", TEXT_OF(text_add_frame, frame, session->process.info.directory));
    say_style(screen, STYLE_PLAIN);
    say_end(screen);
    if (is_set(frame->text))
      say(screen, "      %s", skip_blanks(frame->text));
  }
}

static bool node_info(struct session *session) {
  struct screen *screen = &session->screen;
  struct tensor tensor;
  if (!find_operand(session, &tensor))
    return false;
  const struct traced_op *op = tensor.op;
  const struct finding *origin = session_origin_at(session, op->id);
  const struct frame *source =
      origin ? stack_source(&origin->stack) : process_source(&session->process, op->site);
  say_style(screen, STYLE_BOLD);
  say_part(screen, "%s", node_name(session, op));
  say_style(screen, STYLE_PLAIN);
  say_part(screen, ": %s", node_type(session, op));
  if (op->forward_name)
    say_part(screen, " (backward of %s)", process_name(&session->process, op->forward_name));
  say(screen, ", %s, step %" PRIu64 ", at %s", phase_name(op->phase), op->step,
      TEXT_OF(text_add_frame, source, session->process.info.directory));
  say_tensors(session, op, true);
  say_tensors(session, op, false);
  say_recipients(session, op);
  if (flag(session, "--attributes"))
    say_attributes(session, op);
  if (flag(session, "--dumps"))
    say_dumps(session, op);
  if (flag(session, "--traceback"))
    say_traceback(session, op);
  return true;
}

const struct command command_node_info = {
    {"ni", "node_info"},
    OPERAND_TENSOR,
    "[NODE]",
    "show an op with its inputs and outputs",
    (const struct flag[]){{"-t", "--traceback", NULL, "show the lines that made it"},
                          {"-a", "--attributes", NULL, "show its id, device, thread and time"},
                          {"-d", "--dumps", NULL, "show which of its tensors were kept"},
                          {0}},
    node_info};

struct tree {
  struct session *session;
  uint64_t depth;
  bool with_types;
  bool *is_listed; /* for each op of the view */
};

/* Ends the line, and returns whether the op's own neighbours should follow. */
static bool opens(struct tree *tree, const struct traced_op *op, uint64_t level) {
  struct session *session = tree->session;
  bool *is_listed =
      op && view_holds(session, op) ? &tree->is_listed[op - session->view.list.ops.items] : NULL;
  bool is_open = is_listed && !*is_listed && level < tree->depth;
  say(&session->screen, "%s", is_listed && *is_listed ? " (see above)" : "");
  if (is_open)
    *is_listed = true;
  return is_open;
}

static void say_inputs(struct tree *tree, const struct traced_op *op, uint64_t level) {
  struct session *session = tree->session;
  for (struct tensor input = {op, 0, true}; input.slot < op->input_count; input.slot++) {
    const struct traced_op *writer =
        op_list_find(&session->view.list, tensor_facts(input)->producer);
    say_part(&session->screen, "%*s", 2 * (int)level, "");
    say_producer(session, input, tree->with_types);
    if (opens(tree, writer, level))
      say_inputs(tree, writer, level + 1);
  }
}

static void say_outputs(struct tree *tree, const struct traced_op *op, uint64_t level) {
  struct session *session = tree->session;
  LIST_EACH (reader, session->view.list.ops) {
    if (reader->id <= op->id || !reads(reader, op))
      continue;
    say_part(&session->screen, "%*s%s", 2 * (int)level, "", node_name(session, reader));
    if (tree->with_types)
      say_part(&session->screen, " [%s]", node_type(session, reader));
    say_part(&session->screen, " at %s", node_place(session, reader));
    if (reader->output_count && op_outputs(reader)->classes)
      say_part(&session->screen, ", %s", TEXT_OF(text_add_health, op_outputs(reader)));
    if (opens(tree, reader, level))
      say_outputs(tree, reader, level + 1);
  }
}

static bool list_neighbours(struct session *session, bool of_inputs) {
  struct tree tree = {session, flag(session, "--recursive") ? session->depth : 1,
                      .with_types = flag(session, "--op_type")};
  struct tensor tensor;
  if (!words_count(&session->words, "--depth", &tree.depth, &session->error) ||
      !find_operand(session, &tensor))
    return false;
  tree.depth = tree.depth < MAX_DEPTH ? tree.depth : MAX_DEPTH;
  tree.is_listed = allocate(session->view.list.ops.count);
  say(&session->screen, "%s %s in step %" PRIu64 ":", of_inputs ? "inputs of" : "readers of",
      node_name(session, tensor.op), of_inputs ? tensor.op->step : session->view.step);
  size_t before = session->screen.text.count;
  (of_inputs ? say_inputs : say_outputs)(&tree, tensor.op, 1);
  if (session->screen.text.count == before)
    say(&session->screen, "  none");
  free(tree.is_listed);
  return true;
}

static bool list_inputs(struct session *session) {
  return list_neighbours(session, true);
}

static bool list_outputs(struct session *session) {
  return list_neighbours(session, false);
}

static const struct flag tree_flags[] = {
    {"-r", "--recursive", NULL, "go on through the step, 20 deep unless `config` says otherwise"},
    {"-d", "--depth", "N", "go N deep, 200 at most"},
    {"-t", "--op_type", NULL, "show each op's type"},
    {"-c", "--control", NULL, "accepted as in tfdbg; a trace has no control edges"},
    {0}};

const struct command command_list_inputs = {{"li", "list_inputs"},   OPERAND_TENSOR, "[NODE]",
                                            "list what an op reads", tree_flags,     list_inputs};
const struct command command_list_outputs = {{"lo", "list_outputs"},
                                             OPERAND_TENSOR,
                                             "[NODE]",
                                             "list the ops that read its outputs",
                                             tree_flags,
                                             list_outputs};
