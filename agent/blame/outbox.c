#include "agent/blame/outbox.h"

#include <stdlib.h>

void outbox_post_cause(struct cause *cause) {
  struct outbox *outbox = &blame.outbox;
  cause->posted_count = cause->tally.count;
  if (cause->is_posted)
    return;
  cause->is_posted = true;
  cause->next_posted = NULL;
  *(outbox->first_cause ? &outbox->last_cause->next_posted : &outbox->first_cause) = cause;
  outbox->last_cause = cause;
  outbox->has_news = true;
}

void outbox_post_harm(const struct harm *harm) {
  struct outbox *outbox = &blame.outbox;
  struct harm *copy = malloc(sizeof *copy);
  if (!copy) {
    outbox_post_limit(LIMIT_MEMORY);
    return;
  }
  *copy = *harm;
  copy->next = NULL;
  origin_retain(copy->trail.origin);
  *(outbox->first_harm ? &outbox->last_harm->next : &outbox->first_harm) = copy;
  outbox->last_harm = copy;
  outbox->harms_posted++;
  outbox->has_news = true;
}

void outbox_post_limit(enum blame_limit limit) {
  if (blame.outbox.limits_met >> limit & 1)
    return;
  blame.outbox.limits_met |= 1U << limit;
  blame.outbox.has_news = true;
}

static void take_cause(struct cause *cause, struct news *news) {
  blame.outbox.first_cause = cause->next_posted;
  cause->is_posted = false;
  news->tally = cause->tally;
  news->tally.scope = agent_text_of(cause->scope);
  news->tally.sent.group = agent_text_of(cause->sent_group);
  news->first_origin = cause->first_origin;
  cause->first_origin = NULL;
}

static bool take_outcome(struct news *news) {
  for (uint32_t i = 0; i < blame.roots.count; i++) {
    struct root *root = &blame.roots.all[i];
    if (root->has_new_outcome) {
      root->has_new_outcome = false;
      news->outcome = (struct outcome_record){i + 1, root->outcome, root->has_stalled};
      return true;
    }
  }
  return false;
}

bool outbox_take(struct news *news) {
  struct outbox *outbox = &blame.outbox;
  bool has_news = true;
  *news = (struct news){.limits = outbox->limits_met & ~outbox->limits_taken};
  if (news->limits)
    outbox->limits_taken = outbox->limits_met;
  else if (outbox->first_cause)
    take_cause(outbox->first_cause, news);
  else if ((news->harm = outbox->first_harm))
    outbox->first_harm = news->harm->next;
  else
    has_news = take_outcome(news);
  outbox->has_news = has_news;
  return has_news;
}
