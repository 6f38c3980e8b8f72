#include "report/debug/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define CHOICES_SHOWN 4

const char *node_name(const struct session *session, const struct traced_op *op) {
  if (view_holds(session, op))
    return session->view.names.items[op - session->view.list.ops.items];
  return TEXT_OF(text_addf, "#%" PRIu64, op->id);
}

const char *tensor_name(const struct session *session, struct tensor tensor) {
  const char *node = node_name(session, tensor.op);
  return TEXT_OF(text_addf, "%s:%s%" PRIu32, node, tensor.is_input ? "in" : "", tensor.slot);
}

const char *node_place(struct session *session, const struct traced_op *op) {
  return TEXT_OF(text_add_place, process_source(&session->process, op->site), NULL);
}

const char *node_type(const struct session *session, const struct traced_op *op) {
  return process_name(&session->process, op->name);
}

const char *tensor_label(struct session *session, struct tensor tensor) {
  const char *label = process_name(&session->process, tensor_facts(tensor)->label);
  const struct finding *origin =
      *label || !tensor.is_input ? NULL : session_origin_at(session, tensor.op->id);
  bool is_listed = origin && origin->input_count == tensor.op->input_count;
  return is_listed ? origin->inputs[tensor.slot].name : label;
}

bool tensor_source(struct session *session, struct tensor input, struct tensor *output) {
  const struct traced_tensor *facts = tensor_facts(input);
  *output = (struct tensor){session_op(session, facts->producer), facts->producer_slot, false};
  return output->op && output->slot < output->op->output_count;
}

struct tensor tensor_of_origin(const struct traced_op *op, const struct finding *origin) {
  const struct operand_facts *facts = &origin->output.facts;
  struct tensor best = {op, 0, .is_input = !op->output_count};
  int best_score = 0;
  for (uint32_t i = 0; i < op->input_count + op->output_count; i++) {
    const struct traced_tensor *tensor = &op->tensors[i];
    bool is_input = i < op->input_count;
    if (tensor->dtype != facts->dtype ||
        !same_shape(tensor->shape, tensor->rank, facts->shape, facts->rank))
      continue;
    /* Inputs count too: a NaN that came in with the data has no op that output it. */
    int score = tensor->classes & origin->kind ? 3 : is_input ? 1 : 2;
    if (score > best_score) {
      best = (struct tensor){op, is_input ? i : i - op->input_count, is_input};
      best_score = score;
    }
  }
  return best;
}

static uint32_t name_id(struct process *process, const char *text) {
  if (!process->names.count)
    *LIST_ADD(process->names) = NULL;
  *LIST_ADD(process->names) = text;
  return process->names.count - 1;
}

/* For a finding whose op TFC_STEPS or the cap has left out of the trace. */
static const struct traced_op *make_up_op(struct session *session, const struct finding *finding) {
  struct traced_op *op = *LIST_ADD(session->strays) = allocate(sizeof *op);
  *op = (struct traced_op){.id = finding->op_id,
                           .step = finding->step,
                           .name = name_id(&session->process, finding->op),
                           .forward_name = name_id(&session->process, finding->forward_op),
                           .scope = name_id(&session->process, finding->scope),
                           .phase = finding->phase,
                           .input_count = finding->input_count,
                           .output_count = 1,
                           .tensors = allocate((finding->input_count + 1) * sizeof *op->tensors)};
  for (uint32_t i = 0; i <= finding->input_count; i++) {
    const struct operand_facts *facts =
        i < finding->input_count ? &finding->inputs[i].facts : &finding->output.facts;
    op->tensors[i] = (struct traced_tensor){.dtype = facts->dtype, .rank = facts->rank};
    memcpy(op->tensors[i].shape, facts->shape, sizeof facts->shape);
  }
  op_outputs(op)->classes = finding->kind;
  return op;
}

static bool find_origin(struct session *session, const char *at, struct tensor *tensor) {
  const struct finding *finding = session_finding(session, 0);
  if (!finding)
    return SESSION_FAIL(session, at, "there is no finding%s",
                        session->live ? " yet; `run -F` runs until one" : " in this process");
  /* The view may move only while no other tensor of this command points into it. */
  bool may_move =
      !session->arena.blocks.count && !op_list_find(&session->view.list, finding->op_id);
  if (may_move && view_op(session, finding->op_id, UINT64_MAX))
    say(&session->screen, "(now at step %" PRIu64 ", where the finding began)", finding->step);
  const struct traced_op *op = session_op(session, finding->op_id);
  op = op && (op->output_count || op->input_count) ? op : NULL;
  if (!op || strcmp(node_type(session, op), finding->op) != 0)
    op = op && finding->origin == ORIGIN_BIRTH ? op : make_up_op(session, finding);
  *tensor = tensor_of_origin(op, finding);
  return true;
}

static bool find_focus(struct session *session, const char *at, struct tensor *tensor) {
  const struct tensor_key *focus = &session->focus;
  const struct finding *finding = session_finding(session, 0);
  *tensor = (struct tensor){session_op(session, focus->op_id), focus->slot, focus->is_input};
  if (finding && (!tensor->op || finding->op_id == focus->op_id))
    return find_origin(session, at, tensor);
  return tensor->op || SESSION_FAIL(session, at, "name a tensor; `lt` lists them");
}

static bool find_label(struct session *session, const char *name, struct tensor *tensor) {
  LIST_EACH (op, session->view.list.ops) {
    for (uint32_t i = 0; i < op->input_count + op->output_count; i++) {
      bool is_input = i < op->input_count;
      *tensor = (struct tensor){op, is_input ? i : i - op->input_count, is_input};
      if (!strcmp(tensor_label(session, *tensor), name))
        return true;
    }
  }
  return false;
}

static bool refuse_name(struct session *session, const char *at, const char *name) {
  struct suggestion suggestion = {.typed = name};
  LIST_EACH (known, session->view.names) {
    suggestion_consider(&suggestion, strchr(name, '/') ? *known : base_name(*known));
  }
  if (!session->view.names.count)
    return SESSION_FAIL(session, at, "no op is in view yet; `run` runs a step");
  if (suggestion.best)
    return SESSION_FAIL(session, at, "step %" PRIu64 " has no '%s'; did you mean %s?",
                        session->view.step, name, suggestion.best);
  return SESSION_FAIL(session, at, "step %" PRIu64 " has no '%s'; `lt` lists its tensors",
                      session->view.step, name);
}

/* The whole name, or else its last parts in any case. A forward op goes before its gradients. */
static bool find_in_view(struct session *session, const char *at, const char *name,
                         struct tensor *tensor) {
  char buffer[400];
  struct text choices = TEXT_OVER(buffer);
  const struct view *view = &session->view;
  size_t length = strlen(name), count = 0, forward_count = 0, found = 0;
  for (size_t i = 0; i < view->names.count; i++) {
    const char *known = view->names.items[i], *end = known + strlen(known);
    const char *tail = (size_t)(end - known) > length ? end - length : known;
    if (!strcmp(known, name)) {
      found = i;
      count = 1;
      break;
    }
    if (strcasecmp(tail, name) != 0 || (tail > known && tail[-1] != '/'))
      continue;
    bool is_forward = !view->list.ops.items[i].forward_name;
    found = is_forward || !count ? i : found;
    forward_count += is_forward;
    if (count++ < CHOICES_SHOWN)
      text_addf(&choices, "%s%s", count > 1 ? ", " : "", known);
  }
  if (count > 1 && forward_count != 1)
    return SESSION_FAIL(session, at, "'%s' could be %s%s", name, buffer,
                        count > CHOICES_SHOWN ? " or others" : "");
  if (count)
    *tensor = (struct tensor){&view->list.ops.items[found], 0, false};
  return count || find_label(session, name, tensor) || refuse_name(session, at, name);
}

/* Cuts ":2" or ":in0" off the name, and returns where the number was, or NULL. */
static char *cut_slot(char *name, bool *is_input) {
  char *colon = strrchr(name, ':');
  *is_input = colon && starts_with(colon + 1, "in");
  char *digits = colon ? colon + 1 + 2 * *is_input : NULL;
  if (!digits || !*digits || digits[strspn(digits, "0123456789")] || strlen(digits) > 9)
    return NULL;
  *colon = '\0';
  return digits;
}

static bool check_slot(struct session *session, const char *at, struct tensor tensor) {
  uint32_t count = tensor.is_input ? tensor.op->input_count : tensor.op->output_count;
  return tensor.slot < count ||
         SESSION_FAIL(session, at, "%s has %s", node_name(session, tensor.op),
                      TEXT_OF(text_add_counted, count, tensor.is_input ? "input" : "output"));
}

bool find_node(struct session *session, const char *at, size_t length, uint64_t repeat,
               struct tensor *tensor) {
  char name[LINE_MAX_BYTES + 32];
  bool is_input, is_found;
  copy_string(name, length + 1, at);
  const char *digits = cut_slot(name, &is_input);
  uint32_t slot = digits ? strtoul(digits, NULL, 10) : 0;
  if (!session->has_process)
    return SESSION_FAIL(session, at, "the program has run no op");
  if (!*name) {
    is_found = find_focus(session, at, tensor);
  } else if (!strcasecmp(name, "@origin")) {
    is_found = find_origin(session, at, tensor);
  } else if (name[0] == '#') {
    *tensor = (struct tensor){session_op(session, strtoull(name + 1, NULL, 10)), 0, false};
    is_found = tensor->op || SESSION_FAIL(session, at, "the trace has no op %s", name);
  } else {
    if (repeat)
      sprintf(name + strlen(name), "_%" PRIu64, repeat);
    is_found = find_in_view(session, at, name, tensor);
  }
  if (!is_found || !digits)
    return is_found;
  tensor->slot = slot;
  tensor->is_input = is_input;
  return check_slot(session, at + (digits - name), *tensor);
}

bool find_tensor(struct session *session, const char *name, size_t length, uint64_t repeat,
                 struct tensor *tensor) {
  return find_node(session, name, length, repeat, tensor) && check_slot(session, name, *tensor);
}
