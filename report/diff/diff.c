/* Pairs the ops of two runs, step by step. */
#include "report/diff/diff.h"

#include "common/base/memo.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PART_OPS 100000

static bool is_copy_or_view(const struct traced_op *op) {
  const struct traced_tensor *first = op->tensors, *output = op_outputs(op);
  bool writes = false;
  for (uint32_t i = 0; i < op->output_count; i++)
    writes |= !output[i].is_alias;
  return !writes || (op->input_count == 1 && op->output_count == 1 &&
                     first->dtype == output->dtype && first->device != output->device);
}

static bool is_compared(const struct diff *diff, struct side *side, const struct traced_op *op) {
  for (uint32_t slot = 0; diff->only && slot < op->output_count; slot++) {
    char name[512];
    struct filter_subject subject = tensor_subject(side->process, op, slot, TEXT_OVER(name));
    if (filter_test(diff->only, &subject) != TRUTH_NO)
      return true;
  }
  return !diff->only;
}

/* Takes the side's next ops, as far as the end of the step. */
static void gather(struct diff *diff, struct side *side) {
  op_list_free(&side->step);
  for (const struct traced_op *op; (op = op_cursor_peek(&side->cursor)) && op->step <= diff->step &&
                                   side->step.ops.count < PART_OPS && !side->step.is_cut;
       side->cursor.position++)
    if (op->step >= diff->steps.first && is_compared(diff, side, op) &&
        !(diff->crosses_devices && is_copy_or_view(op)))
      op_list_add(&side->step, op);
}

static bool has_several_threads(const struct op_index *index) {
  uint32_t thread = 0;
  LIST_EACH (chunk, index->chunks) {
    if (chunk->op_count && thread && chunk->thread != thread)
      return true;
    thread = chunk->op_count ? chunk->thread : thread;
  }
  return false;
}

/* Lines and scopes are left out, as they change when the program is edited. */
static uint64_t kind_of(const struct side *side, const struct traced_op *op) {
  const char *name = process_name(side->process, op->name);
  const char *forward = process_name(side->process, op->forward_name);
  return hash_combine(hash_bytes(name, strlen(name)), hash_bytes(forward, strlen(forward)));
}

static uint64_t layout_of(const struct traced_op *op) {
  uint64_t hash = hash_combine(op->input_count, op->output_count);
  for (uint32_t i = 0; i < op->input_count + op->output_count; i++)
    hash = hash_combine(hash_combine(hash, op->tensors[i].dtype),
                        hash_bytes(op->tensors[i].shape, op->tensors[i].rank * sizeof(int64_t)));
  return hash;
}

static void add_signature(struct text *text, const struct traced_op *op) {
  for (uint32_t i = 0; i < op->input_count + op->output_count && i < 12; i++) {
    text_add(text, i == op->input_count ? (i ? " -> " : "-> ") : i ? ", " : "");
    text_add_tensor_type(text, &op->tensors[i]);
  }
}

static bool inputs_have_same_hashes(const struct diff *diff, const struct traced_op *a,
                                    const struct traced_op *b) {
  for (uint32_t i = 0; i < a->input_count; i++) {
    const struct traced_op *const ops[] = {a, b};
    uint64_t hashes[2];
    for (int side = 0; side < 2; side++) {
      const struct traced_tensor *input = &ops[side]->tensors[i];
      struct op_list one = {0};
      op_list_load(&one, &diff->sides[side].index,
                   (struct range){input->producer, input->producer});
      bool is_known = one.ops.count && input->producer_slot < one.ops.items->output_count &&
                      op_outputs(one.ops.items)[input->producer_slot].has_fingerprint;
      hashes[side] = is_known ? op_outputs(one.ops.items)[input->producer_slot].fingerprint.hash
                              : (uint64_t)side;
      op_list_free(&one);
    }
    if (hashes[0] != hashes[1])
      return false;
  }
  return a->input_count;
}

/* Either may be NULL. Returns false, and records why, if they differ. */
static bool compare_pair(struct diff *diff, const struct traced_op *a, const struct traced_op *b) {
  struct text how = TEXT_OVER(diff->explanation);
  if (!a || !b) {
    diff->difference = DIFFER_IN_ORDER;
    text_addf(&how, "only the %s run has this op here", a ? "first" : "second");
  } else if (kind_of(&diff->sides[0], a) != kind_of(&diff->sides[1], b)) {
    diff->difference = DIFFER_IN_ORDER;
    text_add(&how, "the runs go on with different ops");
  } else if (layout_of(a) != layout_of(b)) {
    diff->difference = DIFFER_IN_SHAPE;
    add_signature(&how, a);
    text_add(&how, " against ");
    add_signature(&how, b);
  } else if (!outputs_agree(diff, a, b, &diff->coverage, &how)) {
    diff->difference = DIFFER_IN_VALUES;
    diff->inputs_agree = inputs_have_same_hashes(diff, a, b);
  } else {
    diff->op_count++;
    return true;
  }
  diff->sides[0].op = a;
  diff->sides[1].op = b;
  return false;
}

static bool compare_in_order(struct diff *diff) {
  const struct op_list *a = &diff->sides[0].step, *b = &diff->sides[1].step;
  for (size_t i = 0; i < a->ops.count || i < b->ops.count; i++) {
    if (diff->step == diff->cut_step && (i == a->ops.count || i == b->ops.count))
      break;
    if (!compare_pair(diff, i < a->ops.count ? &a->ops.items[i] : NULL,
                      i < b->ops.count ? &b->ops.items[i] : NULL))
      return false;
  }
  return true;
}

struct candidate {
  uint64_t kind, layout;
  const struct traced_op *op; /* NULL once it is paired */
};

static int compare_candidates(const void *left, const void *right) {
  const struct candidate *a = left, *b = right;
  return a->kind != b->kind ? COMPARE(a->kind, b->kind) : COMPARE(a->op->id, b->op->id);
}

/* The op that agrees, failing that one of the same shapes, failing that of the same kind. */
static struct candidate *best_partner(const struct diff *diff, const struct traced_op *op,
                                      struct candidate *candidates, size_t count) {
  uint64_t kind = kind_of(&diff->sides[0], op), layout = layout_of(op);
  size_t low = 0;
  for (size_t high = count; low < high;) {
    size_t middle = (low + high) / 2;
    *(candidates[middle].kind < kind ? &low : &high) = middle + (candidates[middle].kind < kind);
  }
  struct candidate *best = NULL;
  for (struct candidate *each = candidates + low; each < candidates + count && each->kind == kind;
       each++) {
    char unused[8];
    struct text how = TEXT_OVER(unused);
    if (each->op && each->layout == layout &&
        outputs_agree(diff, op, each->op, &(struct coverage){0}, &how))
      return each;
    if (each->op && (!best || (each->layout == layout && best->layout != layout)))
      best = each;
  }
  return best;
}

/* Input threads prefetch, so two equal runs may have different input ops in a step. */
static bool may_be_unpaired(const struct diff *diff, const struct traced_op *op) {
  return diff->step == diff->cut_step || op->phase == PHASE_INPUT;
}

/* A graph's executor runs ops on several threads, in an order that changes from run to run. */
static bool compare_in_any_order(struct diff *diff) {
  const struct op_list *others = &diff->sides[1].step;
  size_t count = others->ops.count;
  struct candidate *candidates = allocate(count * sizeof *candidates);
  for (size_t i = 0; i < count; i++) {
    const struct traced_op *op = &others->ops.items[i];
    candidates[i] = (struct candidate){kind_of(&diff->sides[1], op), layout_of(op), op};
  }
  qsort(candidates, count, sizeof *candidates, compare_candidates);
  bool agree = true;
  LIST_EACH (op, diff->sides[0].step.ops) {
    struct candidate *partner = agree ? best_partner(diff, op, candidates, count) : NULL;
    if (agree && (partner || !may_be_unpaired(diff, op)))
      agree = compare_pair(diff, op, partner ? partner->op : NULL);
    if (partner)
      partner->op = NULL;
  }
  const struct traced_op *extra = NULL;
  for (size_t i = 0; i < count; i++) {
    const struct traced_op *op = candidates[i].op;
    extra = op && !may_be_unpaired(diff, op) && (!extra || op->id < extra->id) ? op : extra;
  }
  free(candidates);
  return agree && (!extra || compare_pair(diff, NULL, extra));
}

struct losses {
  LIST(double) of_step; /* counted from `first` */
  LIST(bool) is_known;
  uint64_t first;
  struct diff *diff;
};

static void note_loss(const struct step_record *step, void *context) {
  struct losses *losses = context;
  losses->first = losses->is_known.count ? losses->first : step->step;
  if (!step->has_loss || step->step - losses->first >= 20000000)
    return;
  *LIST_AT(losses->of_step, step->step - losses->first) = step->loss;
  *LIST_AT(losses->is_known, step->step - losses->first) = true;
}

static void compare_loss(const struct step_record *step, void *context) {
  struct losses *losses = context;
  struct diff *diff = losses->diff;
  uint64_t index = step->step - losses->first;
  if (!step->has_loss || index >= losses->is_known.count || !losses->is_known.items[index] ||
      (diff->difference && step->step >= diff->step))
    return;
  double first = losses->of_step.items[index];
  if (numbers_agree(diff->tolerance, first, step->loss, fmax(fabs(first), fabs(step->loss))))
    return;
  struct text how = TEXT_OVER(diff->explanation);
  text_addf(&how, "the loss is %.9g against %.9g%s", first, step->loss,
            range_holds(diff->steps, step->step)
                ? ""
                : "; TFC_STEPS or TFC_MAX_SIZE left out this step's ops");
  diff->difference = DIFFER_IN_LOSS;
  diff->step = step->step;
  diff->sides[0].op = diff->sides[1].op = NULL;
}

/* Summaries cover the steps whose ops are not in the traces too. */
static void compare_losses(struct diff *diff) {
  struct losses losses = {.diff = diff};
  process_visit_steps(diff->sides[0].process, note_loss, &losses);
  process_visit_steps(diff->sides[1].process, compare_loss, &losses);
  free(losses.of_step.items);
  free(losses.is_known.items);
}

static void note_device(const struct traced_op *op, void *context) {
  *(bool *)context |= op->output_count && op_outputs(op)->device != DEVICE_CPU;
}

/* Narrows the steps to those of which this side has every op. */
static bool open_side(struct diff *diff, struct side *side) {
  const struct process *process = side->process;
  op_index_update(&side->index, process->folder);
  side->cursor.index = &side->index;
  uint64_t first = process->totals.ops_dropped && side->index.op_count ? side->index.steps.first + 1
                                                                       : process->info.first_step;
  diff->steps.first = first > diff->steps.first ? first : diff->steps.first;
  diff->steps.last =
      process->info.last_step < diff->steps.last ? process->info.last_step : diff->steps.last;
  if (process->state != PROCESS_ENDED && side->index.steps.last < diff->cut_step)
    diff->cut_step = side->index.steps.last;
  bool uses_device = false;
  if (side->index.chunks.count)
    op_index_visit_chunk(&side->index.chunks.items[side->index.chunks.count / 2],
                         (struct event_visitor){note_device, .context = &uses_device});
  return uses_device || process->device_totals.count;
}

void diff_run(struct diff *diff) {
  diff->steps = RANGE_ALL;
  diff->cut_step = UINT64_MAX;
  bool first_uses_device = open_side(diff, &diff->sides[0]);
  diff->crosses_devices = open_side(diff, &diff->sides[1]) != first_uses_device;
  diff->steps.last = diff->cut_step < diff->steps.last ? diff->cut_step : diff->steps.last;
  bool is_threaded =
      has_several_threads(&diff->sides[0].index) || has_several_threads(&diff->sides[1].index);
  for (bool agree = true; agree;) {
    const struct traced_op *a = op_cursor_peek(&diff->sides[0].cursor);
    const struct traced_op *b = op_cursor_peek(&diff->sides[1].cursor);
    uint64_t step = !a && !b ? 0 : !b || (a && a->step < b->step) ? a->step : b->step;
    if ((!a && !b) || step > diff->steps.last)
      break;
    diff->step = step;
    gather(diff, &diff->sides[0]);
    gather(diff, &diff->sides[1]);
    agree = is_threaded ? compare_in_any_order(diff) : compare_in_order(diff);
  }
  if (!diff->only)
    compare_losses(diff);
}

void diff_free(struct diff *diff) {
  for (struct side *side = diff->sides; side < diff->sides + 2; side++) {
    op_list_free(&side->step);
    op_list_free(&side->cursor.block);
    op_index_free(&side->index);
  }
}
