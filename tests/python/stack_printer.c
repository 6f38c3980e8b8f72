/* Stands in for the agent under hooks/kit, so that a script can ask for its own site. */
#include "agent/api/events.h"
#include "common/base/memo.h"
#include "hooks/kit/cells.h"
#include "hooks/kit/sites.h"

#include <stdio.h>

static struct memo sites;
static char descriptions[256][4096];
static agent_site site_count;

agent_site agent_site_find(uint64_t key) {
  return (agent_site)memo_find(&sites, key);
}

agent_site agent_site_add_inside(uint64_t key, const struct agent_frame *frames, size_t count,
                                 agent_site caller) {
  (void)caller;
  static const char *const roles[] = {"user", "library", "system"};
  agent_site site = ++site_count;
  struct text text = TEXT_OVER(descriptions[site % ARRAY_LENGTH(descriptions)]);
  for (const struct agent_frame *frame = frames; frame < frames + count; frame++)
    text_addf(&text, "%s\t%u\t%s\t%s\n", frame->file, frame->line, frame->function,
              roles[frame->role]);
  memo_put(&sites, key, site);
  return site;
}

atomic_bool agent_sites_are_short;
_Atomic uint64_t python_cells_run;

void python_name_cell(struct agent_frame *frame) {
  (void)frame;
}

void agent_unwatched(const char *what, const char *remedy) {
  fprintf(stderr, "not watching %s; %s\n", what, remedy);
}

void agent_blind(const char *what, const char *remedy) {
  agent_unwatched(what, remedy);
}

/* Needs the GIL, and an import under way. */
AGENT_EXPORT void learn(void) {
  if (python_api_bind())
    python_frames_learn();
}

AGENT_EXPORT const char *describe_site(void) {
  return descriptions[python_site() % ARRAY_LENGTH(descriptions)];
}

AGENT_EXPORT agent_site sites_made(void) {
  return site_count;
}
