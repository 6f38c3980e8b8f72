/* Walks back from a non-finite tensor, through inputs that are non-finite too. Which of the places
 * that it leads to is at fault was decided by the agent, and is in the journal. */
#include "report/base/key_map.h"
#include "report/debug/commands/commands.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_VISITS 1000000
#define HOPS_AT_EACH_END 8

struct visit {
  uint64_t op_id;
  uint32_t slot, reader; /* the visit that led here */
};

struct walk {
  struct session *session;
  LIST(struct visit) visits;
  LIST(uint32_t) pending; /* the last is the next */
  struct key_map seen;    /* op ids, in the order of the visits */
  size_t best;
  int best_standing;
};

/* Among an op's inputs the oldest is taken first, which crosses a poisoned step in one hop. */
static void add_visit(struct walk *walk, struct visit visit, size_t first_sibling) {
  if (key_map_add(&walk->seen, visit.op_id, SIZE_MAX) != walk->visits.count)
    return;
  *LIST_ADD(walk->visits) = visit;
  size_t place = walk->pending.count;
  uint32_t *pending = LIST_ADD(walk->pending) - place;
  for (; place > first_sibling && walk->visits.items[pending[place - 1]].op_id < visit.op_id;
       place--)
    pending[place] = pending[place - 1];
  pending[place] = walk->visits.count - 1;
}

/* A view is not scanned, and is as bad as what it shows. */
static bool may_be_bad(const struct traced_tensor *output) {
  return output->classes || output->dtype == DTYPE_CONTAINER ||
         (!output->knowledge && dtype_info(output->dtype)->parts);
}

enum { STANDING_GUESS = 1, STANDING_BAD, STANDING_RECORDED, STANDING_FINDING };

static int standing_of(const struct session *session, const struct traced_op *op, uint32_t slot,
                       bool has_bad_input) {
  LIST_EACH (origin, session->origins) {
    if (origin->op_id == op->id)
      return origin->is_finding ? STANDING_FINDING : STANDING_RECORDED;
  }
  return has_bad_input ? 0 : op_outputs(op)[slot].classes ? STANDING_BAD : STANDING_GUESS;
}

static void expand(struct walk *walk, uint32_t index) {
  struct visit visit = walk->visits.items[index];
  struct op_list own = {0};
  op_list_add(&own, session_peek_op(walk->session, visit.op_id));
  const struct traced_op *op = own.ops.items;
  size_t first_sibling = walk->pending.count;
  bool has_bad_input = false;
  for (const struct traced_tensor *input = op->tensors; input < op_outputs(op); input++) {
    const struct traced_op *writer =
        input->producer < op->id ? session_peek_op(walk->session, input->producer) : NULL;
    if (!writer || input->producer_slot >= writer->output_count ||
        !may_be_bad(&op_outputs(writer)[input->producer_slot]))
      continue;
    has_bad_input |=
        op_outputs(writer)[input->producer_slot].classes || !op_outputs(op)[visit.slot].classes;
    add_visit(walk, (struct visit){writer->id, input->producer_slot, index}, first_sibling);
  }
  int standing = standing_of(walk->session, op, visit.slot, has_bad_input);
  if (standing > walk->best_standing) {
    walk->best = index;
    walk->best_standing = standing;
  }
  op_list_free(&own);
}

static void say_hop(struct session *session, const struct visit *visit, bool is_first) {
  struct tensor tensor = {session_op(session, visit->op_id), visit->slot, false};
  const char *health = TEXT_OF(text_add_health, tensor_facts(tensor));
  say(&session->screen, "  %s %s [%s] at %s, step %" PRIu64 "%s%s", is_first ? "  " : "<-",
      tensor_name(session, tensor), node_type(session, tensor.op), node_place(session, tensor.op),
      tensor.op->step, *health ? ", " : "", health);
}

static void say_path(struct walk *walk) {
  LIST(uint32_t) path = {0};
  for (*LIST_ADD(path) = walk->best; path.items[path.count - 1];) {
    uint32_t reader = walk->visits.items[path.items[path.count - 1]].reader;
    *LIST_ADD(path) = reader;
  }
  for (size_t hop = 0; hop < path.count; hop++) {
    if (hop == HOPS_AT_EACH_END && path.count > 2 * HOPS_AT_EACH_END + 1) {
      say(&walk->session->screen, "  <- (%s)",
          TEXT_OF(text_add_counted, path.count - 2 * hop, "op"));
      hop = path.count - hop;
    }
    say_hop(walk->session, &walk->visits.items[path.items[path.count - 1 - hop]], !hop);
  }
  free(path.items);
}

void say_finding(struct session *session, const struct finding *finding) {
  static char buffer[FINDING_MAX_TEXT];
  struct text text = TEXT_OVER(buffer);
  text_add_finding(&text, finding,
                   &(struct finding_style){false, session->process.info.directory,
                                           finding->number ? session->run_folder : NULL, NULL,
                                           false});
  say_raw(&session->screen, buffer, text.length);
}

static void say_origin(struct session *session, const struct finding *origin) {
  const cause_list *causes = &session->process.causes;
  struct tally_record tally = {0};
  if (!origin->number && origin->cause < causes->count)
    tally = causes->items[origin->cause].tally;
  if (!tally.finding) {
    say_finding(session, origin);
  } else {
    say(&session->screen, "%s, which is part of this finding:", TEXT_OF(text_add_headline, origin));
    for (size_t i = 0; (origin = session_finding(session, i)); i++)
      if (origin->number == tally.finding)
        say_finding(session, origin);
  }
  if (is_set(tally.rule))
    say(&session->screen, "the value is no finding of its own, as %s (rule %s)", tally.reason,
        tally.rule);
}

static void say_beginning(struct session *session, uint64_t op_id, bool is_cut) {
  const struct finding *origin = session_origin_at(session, op_id);
  const struct traced_op *op = session_op(session, op_id);
  bool has_lost_input = false;
  for (uint32_t i = 0; op && i < op->input_count; i++)
    has_lost_input |= op->tensors[i].producer && !session_peek_op(session, op->tensors[i].producer);
  if (origin)
    say_origin(session, origin);
  else if (is_cut || has_lost_input)
    say(&session->screen, "the trail goes back further than %s; `findings` shows where it began",
        is_cut ? "a million ops" : "the trace does");
  else if (op)
    say(&session->screen, "it begins at %s: no traced op gave that a NaN or Inf",
        node_name(session, op));
}

static bool why(struct session *session) {
  const char *name = session->words.operand;
  struct tensor tensor, source;
  if (!find_tensor(session, name, strlen(name), 0, &tensor))
    return false;
  if (tensor.is_input && tensor_source(session, tensor, &source))
    tensor = source;
  /* A finding's op may be made up, where the trace has another under its id. */
  const struct traced_op *traced = session_peek_op(session, tensor.op->id);
  if (tensor.is_input || !traced || tensor.slot >= traced->output_count) {
    say(&session->screen, "the trace does not have the op that wrote %s",
        tensor_name(session, tensor));
    if (session_origin_at(session, tensor.op->id))
      say_beginning(session, tensor.op->id, false);
    return true;
  }
  struct walk walk = {.session = session};
  add_visit(&walk, (struct visit){tensor.op->id, tensor.slot, 0}, 0);
  bool is_bad = may_be_bad(tensor_facts(tensor));
  while (is_bad && walk.pending.count && walk.best_standing < STANDING_FINDING &&
         walk.visits.count < MAX_VISITS)
    expand(&walk, walk.pending.items[--walk.pending.count]);
  if (walk.visits.count && (walk.best_standing > STANDING_GUESS || tensor_facts(tensor)->classes)) {
    say_path(&walk);
    say_beginning(session, walk.visits.items[walk.best].op_id, walk.visits.count >= MAX_VISITS);
  } else {
    say(&session->screen, "%s %s; `li -r` shows what it came from", tensor_name(session, tensor),
        is_bad ? "was not scanned, and no NaN or Inf leads to it" : "is finite");
  }
  key_map_free(&walk.seen);
  free(walk.visits.items);
  free(walk.pending.items);
  return true;
}

const struct command command_why = {{"why"},
                                    OPERAND_TENSOR,
                                    "[TENSOR]",
                                    "walk back from a NaN or Inf to where it was born",
                                    .run = why};

static bool findings(struct session *session) {
  const struct finding *finding;
  size_t count = 0;
  for (; (finding = session_finding(session, count)); count++) {
    say_finding(session, finding);
    say(&session->screen, "  op     #%" PRIu64 "%s", finding->op_id, count ? "" : ", or @origin");
  }
  if (!count)
    say(&session->screen, "no finding");
  return true;
}

const struct command command_findings = {
    {"findings"}, .summary = "show the process's findings", .run = findings};
