/* Follows a value from one process into another, where no agent could. */
#include "report/summary/summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void remove_entry(entry_list *list, size_t index) {
  memmove(list->items + index, list->items + index + 1,
          (--list->count - index) * sizeof(struct entry *));
}

static void remove_origin(struct summary *summary, const struct entry *origin) {
  size_t index = 0;
  while (summary->origins.items[index] != origin)
    index++;
  remove_entry(&summary->origins, index);
  summary->harmless_count -= !origin->root;
}

static void take_way_to_sink(struct finding *to, const struct finding *from) {
  to->reached = from->reached;
  to->reached_step = from->reached_step;
  to->sink_name = from->sink_name;
  to->outcome = from->outcome;
  to->hop_count = from->hop_count;
  memcpy(to->path, from->path, sizeof to->path);
}

/* ---- From a DataLoader's worker to its trainer ---- */

static bool may_have_fed(const struct entry *origin, const struct entry *entry) {
  const struct process_record *worker = &origin->process->info, *trainer = &entry->process->info;
  const struct finding *made = &origin->finding;
  /* A fork server may stand between them, but one rank has one trainer. */
  bool is_helper =
      process_is_child_of(origin->process, entry->process) ||
      (process_shares_host(origin->process, entry->process) && !origin->process->step_summaries &&
       (worker->rank == trainer->rank || !worker->world_size));
  return !origin->root && origin->process != entry->process && is_helper &&
         (made->kind == entry->finding.kind || entry->finding.kind == VALUE_NAN) &&
         wall_time(origin->process, made) <= wall_time(entry->process, &entry->finding);
}

/* One that was seen to go into a batch, or failing that the only one. Of several, the newest is
 * taken, as the trainer has met the others without harm. */
static struct entry *source_of_batch(const struct summary *summary, const struct entry *entry) {
  struct entry *best = NULL;
  size_t count = 0;
  for (size_t i = 0; i < summary->origins.count; i++) {
    struct entry *origin = summary->origins.items[i];
    if (!may_have_fed(origin, entry))
      continue;
    count++;
    if (!best || origin->escaped > best->escaped ||
        (origin->escaped == best->escaped &&
         wall_time(origin->process, &origin->finding) > wall_time(best->process, &best->finding)))
      best = origin;
  }
  return best && (best->escaped || count == 1) ? best : NULL;
}

/* The finding keeps its op id, its batch and its way to the sink, which are the trainer's. Batches
 * arrive early, so its step is the one that used this. */
static void move_origin(struct entry *entry, const struct entry *origin) {
  struct finding *to = &entry->finding, joined = origin->finding;
  char note[128];
  snprintf(note, sizeof note, "in a DataLoader worker (pid %" PRIu64 "), whose batch came in at %s",
           origin->process->info.pid, TEXT_OF(text_add_place, stack_source(&to->stack), NULL));
  joined.note = *LIST_ADD(entry->process->owned) = duplicate_string(note);
  joined.number = to->number;
  joined.cause = to->cause;
  joined.phase = PHASE_INPUT;
  joined.output = to->output;
  joined.sample = to->sample;
  joined.step = to->reached == SINK_LOSS ? to->reached_step : to->step;
  joined.op_id = to->op_id;
  joined.time_ns = to->time_ns;
  take_way_to_sink(&joined, to);
  *to = joined;
  entry->is_from_worker = true;
}

/* A worker that is not forked gets the dataset pickled, so its values enter at no user's line. */
static bool came_with_the_dataset(const struct finding *origin) {
  const struct frame *source = stack_source(&origin->stack);
  return origin->origin == ORIGIN_ENTERED && (!source || source->role != FRAME_USER);
}

void summary_join_workers(struct summary *summary) {
  for (size_t i = 0; i < summary->findings.count; i++) {
    struct entry *entry = summary->findings.items[i];
    const struct finding *finding = &entry->finding;
    bool is_a_batch = finding->origin == ORIGIN_ENTERED && finding->is_from_worker;
    struct entry *origin = is_a_batch ? source_of_batch(summary, entry) : NULL;
    if (!origin)
      continue;
    if (!came_with_the_dataset(&origin->finding))
      move_origin(entry, origin);
    remove_origin(summary, origin);
    entry_free(origin);
  }
}

/* ---- From one rank to the others ---- */

/* No hook sees an MPI call, so what it brings seems to enter. Only its timing gives it away. */
static bool came_from(const struct entry *entry, const struct entry *root) {
  const struct finding *came = &entry->finding, *left = &root->finding;
  if (left->origin == ORIGIN_RECEIVED || left->origin == ORIGIN_FILTER)
    return false;
  /* A rank may get its own value back, in weights that another rank has updated. */
  if (came->origin == ORIGIN_RECEIVED)
    return left->step <= came->reached_step;
  bool is_elsewhere = entry->ranks.count > 1 || entry->ranks.items[0] != root->process->info.rank;
  return is_elsewhere && came->origin == ORIGIN_ENTERED && entry->process->info.world_size > 1 &&
         left->step <= came->step && came->step <= left->reached_step + 1 &&
         (came->phase != PHASE_INPUT || came->reached != SINK_LOSS || came->step > left->step);
}

static int compare_ranks(const void *a, const void *b) {
  return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static bool has_rank(const uint32_t *ranks, size_t count, const uint32_t *rank) {
  return count && bsearch(rank, ranks, count, sizeof *ranks, compare_ranks);
}

static void fold_into(struct summary *summary, struct entry *entry, struct entry *root) {
  size_t known = root->receivers.count;
  LIST_EACH (rank, entry->ranks) {
    if (!has_rank(root->ranks.items, root->ranks.count, rank) &&
        !has_rank(root->receivers.items, known, rank))
      *LIST_ADD(root->receivers) = *rank;
  }
  LIST_SORT(root->receivers, compare_ranks);
  root->finding.outcome = outcome_worse(root->finding.outcome, entry->finding.outcome);
  for (size_t i = 0; i < summary->origins.count; i++)
    if (summary->origins.items[i]->root == entry)
      summary->origins.items[i]->root = root;
  entry->root = root;
  *LIST_ADD(summary->origins) = entry;
}

/* Clocks differ between machines, so within a step a birth goes before what only came in. */
static struct entry *sender_of(const entry_list *findings, size_t index) {
  for (size_t i = 0; i < findings->count; i++) {
    struct entry *root = findings->items[i];
    bool may_be_first = i < index || root->finding.origin == ORIGIN_BIRTH;
    if (i != index && may_be_first && came_from(findings->items[index], root))
      return root;
  }
  return NULL;
}

enum likelihood { NOT_THE_SENDER, SENT_IN_THAT_STEP, SENT_IN_THAT_COLLECTIVE };

/* What went into collectives in earlier steps too has been received before, without harm. */
static enum likelihood likelihood_of(const struct entry *origin, const struct entry *receiver) {
  const struct sending *sent = &origin->tally.sent;
  const struct finding *came = &receiver->finding;
  if (!origin->tally.was_sent || origin->process == receiver->process ||
      origin->finding.origin == ORIGIN_RECEIVED || sent->first_step != came->step)
    return NOT_THE_SENDER;
  if (!came->sequence || !sent->first_sequence || strcmp(sent->group, came->group) != 0)
    return SENT_IN_THAT_STEP;
  return sent->first_sequence <= came->sequence && came->sequence <= sent->last_sequence
             ? SENT_IN_THAT_COLLECTIVE
             : NOT_THE_SENDER;
}

/* The origins are in order, so of equals this takes the first. */
static struct entry *unharmed_sender_of(const struct summary *summary,
                                        const struct entry *receiver) {
  struct entry *best = NULL;
  enum likelihood most = NOT_THE_SENDER;
  LIST_EACH (origin, summary->origins) {
    enum likelihood likelihood = likelihood_of(*origin, receiver);
    best = likelihood > most ? *origin : best;
    most = likelihood > most ? likelihood : most;
  }
  return best;
}

static void give_receivers_path(struct finding *sent, const struct finding *came) {
  take_way_to_sink(sent, came);
  sent->hop_count += sent->hop_count < FINDING_MAX_HOPS;
  memmove(sent->path + 1, sent->path, (sent->hop_count - 1) * sizeof *sent->path);
  const struct frame *source = stack_source(&came->stack);
  sent->path[0] = (struct finding_hop){came->op, "to another rank", came->phase, 0,
                                       source ? *source : (struct frame){0}};
  if (!is_set(sent->note))
    sent->note = "it harmed only other ranks, so this one saved no operands";
}

/* With sharded weights, a rank's bad gradient may fall wholly in the shards of others. Its own
 * agent then sees no harm, and lists only an origin. That takes the place of what was received. */
static void promote_sender(struct summary *summary, size_t index) {
  entry_list *findings = &summary->findings;
  struct entry *receiver = findings->items[index];
  struct entry *sender =
      receiver->finding.origin == ORIGIN_RECEIVED ? unharmed_sender_of(summary, receiver) : NULL;
  if (!sender)
    return;
  remove_origin(summary, sender);
  sender->root = NULL;
  sender->is_joined = true;
  give_receivers_path(&sender->finding, &receiver->finding);
  fold_into(summary, receiver, sender);
  findings->items[index] = sender;
}

void summary_join_ranks(struct summary *summary) {
  entry_list *findings = &summary->findings;
  for (size_t i = 0; i < findings->count;) {
    struct entry *root = sender_of(findings, i);
    if (root) {
      fold_into(summary, findings->items[i], root);
      remove_entry(findings, i);
    } else {
      promote_sender(summary, i++);
    }
  }
}
