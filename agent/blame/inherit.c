#include "agent/blame/inherit.h"

#include "agent/base/recording.h"
#include "agent/blame/causes.h"
#include "agent/blame/copies.h"
#include "agent/blame/evidence.h"
#include "agent/blame/hops.h"
#include "agent/blame/lineage.h"
#include "agent/blame/origin.h"
#include "agent/blame/precedence.h"
#include "agent/blame/state.h"
#include "agent/tensor/roles.h"
#include "agent/tensor/scan.h"
#include "agent/tensor/storages.h"
#include "common/base/memo.h"

/* One class of value in one output, and the best explanation of it so far. */
struct inquiry {
  const struct agent_op *op;
  const struct agent_view *output;
  enum value_class kind;
  bool has_index; /* the op is elementwise, and `index` is the first such value */
  int64_t index[MAX_RANK];
  struct trail best;
  struct claim best_claim;
  bool saw_mask, saw_unreadable;
};

/* A number that the program reads may come back as an argument. Each cause keeps one place in the
 * list, and a new cause takes that of the number which was read longest ago. */
void inherit_into_number(const struct agent_op *op, const struct trail *trail, unsigned classes) {
  struct read_number *numbers = blame.values.numbers, *place = numbers;
  for (struct read_number *number = numbers; number < numbers + MAX_NUMBERS; number++) {
    if (!number->trail.origin || number->trail.origin->cause_key == trail->origin->cause_key) {
      place = number;
      break;
    }
    place = number->step < place->step ? number : place;
  }
  trail_assign(&place->trail, trail);
  place->trail.crossed_number = true;
  place->classes = classes;
  place->step = op->step;
}

static void enter_values(const struct agent_op *op, const struct agent_view *input) {
  struct census census;
  scan_census(input, &census);
  struct taint taint = {
      .classes = census_classes(&census), .intact = true, .bad_count = census_bad(&census)};
  if (!taint.classes)
    return;
  struct sighting sighting = {input, &census, first_class(taint.classes), false, false};
  enum origin_type type = input->flags & AGENT_VIEW_MEANT ? ORIGIN_CONSTANT : ORIGIN_ENTERED;
  taint.nan = copies_find(input, &census, sighting.kind);
  if (!taint.nan.origin)
    taint.nan.origin = origin_of_sighting(op, type, &sighting);
  trail_assign(&taint.inf, &taint.nan);
  /* The storage was changed behind the host's back, so it is not as clean as it was thought. */
  struct storage_facts facts = storages_get(&input->storage);
  facts.knowledge = KNOWN_NOTHING;
  facts.flags |= STORAGE_KNOWN;
  storages_put(&input->storage, &facts);
  struct agent_view written = *input;
  written.flags = 0;
  lineage_write(&written, &taint);
}

static struct span element_span(const struct agent_view *view, const int64_t *index) {
  uint64_t start = view->offset + view_element_offset(view, index);
  return (struct span){start, start + dtype_info(view->dtype)->size, true};
}

/* Stands for all that the forward ops at one place have saved in this step. */
static struct agent_view saved_values(const struct agent_op *op) {
  uint64_t place = hash_combine(0, (uint64_t)op->site << 32 | op->scope);
  return agent_channel(place | 1, op->step);
}

static const struct trail *find_trail(const struct agent_op *op, const struct agent_view *input,
                                      struct span span, enum value_class kind) {
  const struct trail *trail = lineage_find(&input->storage, span, kind);
  if (!trail && input->flags & AGENT_VIEW_SAVED) {
    struct agent_view saved = saved_values(op);
    trail = lineage_find(&saved.storage, view_span(&saved), kind);
  } else if (!trail && view_is_readable(input) && !was_overwritten(op, input)) {
    enter_values(op, input);
    trail = lineage_find(&input->storage, span, kind);
  }
  if (trail)
    origin_confirm(trail->origin, kind);
  return trail;
}

const struct trail *inherit_input(const struct agent_op *op, const struct agent_view *input,
                                  enum value_class kind) {
  int64_t index[MAX_RANK];
  bool by_element = lineage_is_patchy(&input->storage) && view_is_readable(input) &&
                    !was_overwritten(op, input) && !reads_few_of(op, input) &&
                    scan_find(input, kind, index);
  return find_trail(op, input, by_element ? element_span(input, index) : view_span(input), kind);
}

static bool believed_clean(const struct agent_view *input) {
  return input->notes.knowledge != KNOWN_NOTHING && !input->notes.classes;
}

/* What the input held when the op began. */
static unsigned input_classes(const struct agent_op *op, const struct agent_view *input) {
  if (input->notes.flags & VIEW_SCANNED)
    return input->notes.classes;
  bool exact;
  unsigned recorded = lineage_classes(input, &exact);
  if (exact || !view_is_readable(input) || was_overwritten(op, input) ||
      (recorded && reads_few_of(op, input)))
    return recorded;
  uint32_t absmax;
  if (scan_is_finite(input, &absmax))
    return 0;
  struct census census;
  scan_census(input, &census);
  return census_classes(&census);
}

/* Returns whether the trail is now the best. */
static bool consider(struct inquiry *inquiry, const struct trail *trail, unsigned classes) {
  struct claim claim = {trail->origin, inquiry->op, inquiry->kind, classes};
  if (precedence_bars(&claim)) {
    inquiry->saw_mask |=
        trail->origin->is_mask && inquiry->kind == VALUE_NAN && classes & VALUE_INF;
    return false;
  }
  struct origin *holder = inquiry->best.origin;
  bool wins = !holder || precedence_favours(&claim, &inquiry->best_claim);
  if (holder)
    origin_add_rival(wins ? trail->origin : holder, wins ? holder : trail->origin);
  if (wins) {
    trail_assign(&inquiry->best, trail);
    inquiry->best_claim = claim;
  }
  return wins;
}

/* State can be bad with no update having made it so, as when a checkpoint is. */
static void note_if_state(struct trail *trail, const struct agent_op *op,
                          const struct agent_view *input) {
  struct agent_view original = *input;
  if (op->is_late && device_is_late(input->device))
    original.storage = storage_in_queue(input->storage);
  enum agent_role role = input->role ? input->role : agent_role_of(&original, NULL);
  if (trail->in_state || trail->in_metric || trail->origin->is_mask || !role_is_state(role))
    return;
  trail->in_state = true;
  trail->state_name = name_of_tensor(op, input);
}

static void question_input(struct inquiry *inquiry, const struct agent_view *input) {
  const struct agent_op *op = inquiry->op;
  int64_t index[MAX_RANK];
  double value;
  bool at_element = inquiry->has_index &&
                    operand_element(op, input, inquiry->output, inquiry->index, index, &value);
  unsigned classes = at_element ? value_class_of(value) : input_classes(op, input);
  if (!classes)
    return;
  unsigned alike = classes & (inquiry->kind == VALUE_NAN ? VALUE_NAN : VALUE_INF);
  enum value_class wanted = first_class(classes & inquiry->kind ? inquiry->kind
                                        : alike                 ? alike
                                                                : classes);
  const struct trail *trail = at_element ? find_trail(op, input, element_span(input, index), wanted)
                                         : inherit_input(op, input, wanted);
  if (!trail || !consider(inquiry, trail, classes))
    return;
  note_if_state(&inquiry->best, op, input);
  if (!was_overwritten(op, input))
    trail_note_row(&inquiry->best, input);
}

static void question_inputs(struct inquiry *inquiry, bool those_believed_clean) {
  const struct agent_op *op = inquiry->op;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    if (!may_explain(op, input, inquiry->output) || believed_clean(input) != those_believed_clean)
      continue;
    /* Of a late op's inputs that were not examined, lineage tells. */
    if (input->dtype == DTYPE_CONTAINER ||
        (view_is_float(input) &&
         ((op->is_late && input->device != DEVICE_OTHER) || view_is_readable(input))))
      question_input(inquiry, input);
    else if (view_is_float(input) && view_elements(input))
      inquiry->saw_unreadable = true;
  }
}

/* Arithmetic with a number that was read is no constant. Filling with one is. */
static void question_scalars(struct inquiry *inquiry) {
  const struct agent_op *op = inquiry->op;
  const struct read_number *numbers = blame.values.numbers;
  unsigned classes = 0;
  for (uint32_t i = 0; i < op->scalar_count && !(op->type.traits & AGENT_OP_SELECTS); i++)
    classes |= value_class_of(op->scalars[i]);
  for (const struct read_number *number = numbers; number < numbers + MAX_NUMBERS; number++)
    if (number->classes & classes && op->step <= number->step + 1)
      consider(inquiry, &number->trail, number->classes);
}

static void question_last_gradient(struct inquiry *inquiry) {
  const struct trail *trail = &blame.values.last_backward;
  if (trail->origin && blame.values.last_backward_step == inquiry->op->step)
    consider(inquiry, trail, VALUE_NAN | VALUE_INF);
}

/* Says how an Inf became a NaN, if simple arithmetic did it. */
static void note_arithmetic(const struct inquiry *inquiry, struct hop *hop) {
  static const char symbols[] = {[AGENT_FAMILY_ADD] = '+',
                                 [AGENT_FAMILY_SUB] = '-',
                                 [AGENT_FAMILY_MUL] = '*',
                                 [AGENT_FAMILY_DIV] = '/'};
  const struct agent_op *op = inquiry->op;
  if (!inquiry->has_index || op->type.family >= sizeof symbols)
    return;
  double values[2];
  int64_t index[MAX_RANK];
  uint32_t count = 0;
  for (uint32_t i = 0; i < op->input_count && count < 2; i++)
    if (may_explain(op, &op->inputs[i], inquiry->output) &&
        !operand_element(op, &op->inputs[i], inquiry->output, inquiry->index, index,
                         &values[count++]))
      return;
  if (count == 1 && op->scalar_count)
    values[count++] = op->scalars[0];
  if (count == 2) {
    hop->symbol = symbols[op->type.family];
    hop->left = (float)values[0];
    hop->right = (float)values[1];
  }
}

static void add_own_hop(struct inquiry *inquiry) {
  const struct agent_op *op = inquiry->op;
  struct origin *origin = inquiry->best.origin;
  if (op->type.traits & AGENT_OP_STANDS_IN)
    return;
  /* Whether a replay was exact is known only after it has made the origin. */
  if (op->region == REGION_REPLAYED && !(op->type.traits & AGENT_OP_RAISED) &&
      origin->region == REGION_INSIDE && !origin->details.note)
    origin->details.note = op->note;
  struct hop hop = {.op = op->type.name, .site = op->site, .phase = op->phase};
  hop.made_nan = inquiry->kind == VALUE_NAN && !claim_is_same_kind(&inquiry->best_claim);
  if (hop.made_nan)
    note_arithmetic(inquiry, &hop);
  inquiry->best.crossed_region |= op->region == REGION_UNSEEN;
  trail_note_op(&inquiry->best, op);
  trail_add_hop(&inquiry->best, hop);
}

static enum origin_type own_origin_type(struct inquiry *inquiry) {
  const struct agent_op *op = inquiry->op;
  uint32_t flags = inquiry->output->flags;
  if (flags & AGENT_VIEW_MEANT && !(flags & AGENT_VIEW_ENTERED && inquiry->kind == VALUE_NAN))
    return ORIGIN_CONSTANT;
  for (uint32_t i = 0; i < op->scalar_count; i++) {
    enum value_class scalar = value_class_of(op->scalars[i]);
    if (scalar && (scalar == VALUE_NAN) == (inquiry->kind == VALUE_NAN))
      return ORIGIN_CONSTANT;
    inquiry->saw_mask |= scalar && inquiry->kind == VALUE_NAN;
  }
  if (flags & AGENT_VIEW_ENTERED && op->collective.kind)
    return ORIGIN_RECEIVED;
  return flags & AGENT_VIEW_ENTERED || inquiry->saw_unreadable ? ORIGIN_ENTERED : ORIGIN_BIRTH;
}

/* `own` holds the origin that the op already has for this output, if any. */
static struct trail explain_first(const struct agent_op *op, const struct agent_view *output,
                                  const struct census *census, enum value_class kind,
                                  struct origin **own) {
  struct inquiry inquiry = {.op = op, .output = output, .kind = kind};
  inquiry.has_index =
      op->type.traits & AGENT_OP_ELEMENTWISE && scan_find(output, kind, inquiry.index);
  question_inputs(&inquiry, false);
  if (!inquiry.best.origin)
    question_scalars(&inquiry);
  enum origin_type type = inquiry.best.origin ? ORIGIN_UNKNOWN : own_origin_type(&inquiry);
  /* Before calling it a birth, make sure that no input was changed outside the host's ops. */
  if (type == ORIGIN_BIRTH)
    question_inputs(&inquiry, true);
  if (type == ORIGIN_BIRTH && !inquiry.best.origin && op->type.traits & AGENT_OP_ACCUMULATES)
    question_last_gradient(&inquiry);
  if (!inquiry.best.origin && output->flags & AGENT_VIEW_ENTERED && type != ORIGIN_RECEIVED) {
    inquiry.best = copies_find(output, census, kind);
    inquiry.best_claim = (struct claim){inquiry.best.origin, op, kind, kind};
  }
  if (inquiry.best.origin) {
    add_own_hop(&inquiry);
    return inquiry.best;
  }
  if (!*own || (*own)->type != type) {
    origin_release(*own);
    *own = origin_of_sighting(op, type,
                              &(struct sighting){output, census, kind, true, inquiry.saw_mask});
  }
  struct trail trail = {.origin = origin_retain(*own)};
  trail_note_op(&trail, op);
  return trail;
}

static void keep_better(struct trail *kept, struct trail other) {
  bool replaces = other.origin && (!kept->origin || origin_outranks(other.origin, kept->origin));
  origin_release(replaces ? kept->origin : other.origin);
  if (replaces)
    *kept = other;
}

/* The first bad element may be a routine one, such as a missing label, with a new fault behind it.
 * Arithmetic passes every NaN on, so any that an input holds is in the output too. */
static struct trail explain(const struct agent_op *op, const struct agent_view *output,
                            const struct census *census, enum value_class kind,
                            struct origin **own) {
  struct trail trail = explain_first(op, output, census, kind, own);
  bool is_arithmetic =
      (op->type.traits & (AGENT_OP_ELEMENTWISE | AGENT_OP_SELECTS)) == AGENT_OP_ELEMENTWISE;
  if (kind != VALUE_NAN || !is_arithmetic || !trail.origin || !cause_is_routine(trail.origin))
    return trail;
  struct inquiry anywhere = {.op = op, .output = output, .kind = kind};
  question_inputs(&anywhere, false);
  if (claim_is_same_kind(&anywhere.best_claim) && !cause_is_routine(anywhere.best.origin)) {
    add_own_hop(&anywhere);
    keep_better(&trail, anywhere.best);
  } else {
    origin_release(anywhere.best.origin);
  }
  return trail;
}

struct taint inherit_output(const struct agent_op *op, const struct agent_view *output,
                            const struct census *census) {
  /* Where one op makes both, the Inf is nearer to the fault, unless the data brought them. */
  static const enum value_class computed[] = {VALUE_POS_INF, VALUE_NEG_INF, VALUE_NAN};
  static const enum value_class entered[] = {VALUE_NAN, VALUE_POS_INF, VALUE_NEG_INF};
  const enum value_class *kinds = output->flags & AGENT_VIEW_ENTERED ? entered : computed;
  struct taint taint = {
      .classes = census_classes(census), .intact = true, .bad_count = census_bad(census)};
  struct origin *own = NULL;
  for (size_t i = 0; i < ARRAY_LENGTH(computed); i++)
    if (taint.classes & kinds[i])
      keep_better(kinds[i] == VALUE_NAN ? &taint.nan : &taint.inf,
                  explain(op, output, census, kinds[i], &own));
  origin_release(own);
  return taint;
}

/* Adds the trails of an input's values of `classes`, but for those that `is_wanted` refuses. */
static void add_trails(struct taint *taint, const struct agent_op *op,
                       const struct agent_view *input, unsigned classes,
                       bool (*is_wanted)(const struct origin *)) {
  const unsigned kinds[] = {classes & VALUE_NAN, classes & VALUE_INF};
  for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
    const struct trail *trail = kinds[i] ? inherit_input(op, input, first_class(kinds[i])) : NULL;
    if (!trail || (is_wanted && !is_wanted(trail->origin)))
      continue;
    taint->classes |= kinds[i];
    origin_retain(trail->origin);
    keep_better(kinds[i] == VALUE_NAN ? &taint->nan : &taint->inf, *trail);
  }
}

/* Memory that was never scanned only may be bad, and a late op cannot look. Returns the classes
 * that are in doubt in that way, whose trails only a copy takes on. */
static unsigned pass_on_doubt(struct taint *taint, const struct agent_op *op,
                              const struct agent_view *input, const struct agent_view *output) {
  static const unsigned kinds[] = {VALUE_NAN, VALUE_INF};
  unsigned doubted = 0;
  for (size_t i = 0; op->is_late && !(input->notes.flags & VIEW_SCANNED) && i < ARRAY_LENGTH(kinds);
       i++) {
    const struct trail *trail = lineage_find(&input->storage, view_span(input), kinds[i]);
    struct trail *own = kinds[i] == VALUE_NAN ? &taint->nan : &taint->inf;
    if (!trail || trail->origin->kind)
      continue;
    doubted |= kinds[i];
    if (view_is_float(output) && !own->origin) {
      taint->classes |= kinds[i];
      trail_assign(own, trail);
    }
  }
  return doubted;
}

static struct taint inherit_all(const struct agent_op *op, const struct agent_view *output,
                                bool (*is_wanted)(const struct origin *)) {
  struct taint taint = {0};
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    bool exact;
    unsigned recorded = may_explain(op, input, output) ? lineage_classes(input, &exact) : 0;
    if (!recorded || !(view_is_float(input) || input->dtype == DTYPE_CONTAINER))
      continue;
    unsigned doubted = pass_on_doubt(&taint, op, input, output);
    add_trails(&taint, op, input, input_classes(op, input) & ~doubted, is_wanted);
  }
  return taint;
}

static bool is_not_entered_data(const struct origin *origin) {
  return origin->type != ORIGIN_ENTERED || origin->is_mask;
}

struct taint inherit_container(const struct agent_op *op, const struct agent_view *output) {
  return inherit_all(op, output, output->flags & AGENT_VIEW_PIPELINE ? is_not_entered_data : NULL);
}

struct taint inherit_selection(const struct agent_op *op, const struct agent_view *output) {
  struct taint taint = inherit_all(op, output, NULL);
  struct trail *trails[] = {&taint.nan, &taint.inf};
  for (size_t i = 0; i < ARRAY_LENGTH(trails) && !(op->type.traits & AGENT_OP_STANDS_IN); i++) {
    if (!trails[i]->origin)
      continue;
    trail_note_op(trails[i], op);
    trail_add_hop(trails[i],
                  (struct hop){.op = op->type.name, .site = op->site, .phase = op->phase});
  }
  return taint;
}

struct taint inherit_inputs(const struct agent_op *op) {
  return inherit_all(op, &(struct agent_view){0}, NULL);
}

struct taint inherit_as_it_is(const struct agent_op *op, const struct agent_view *input) {
  struct taint taint = {
      .classes = input->notes.classes, .intact = true, .bad_count = input->notes.bad_count};
  add_trails(&taint, op, input, taint.classes, NULL);
  return taint;
}

void inherit_into_saved(const struct agent_op *op) {
  struct agent_view saved = saved_values(op);
  struct taint taint = inherit_container(op, &saved);
  if (taint.classes)
    lineage_write(&saved, &taint);
}
