#include "hooks/kit/sites.h"

#include "common/base/memo.h"
#include "hooks/kit/cells.h"
#include "hooks/kit/roles.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* More than a site keeps, so that the agent can choose which to drop. */
#define MAX_FRAMES 256

struct description {
  struct agent_frame frames[MAX_FRAMES];
  size_t count;
  char strings[MAX_FRAMES * 512];
  size_t used;
};

static const char *keep_string(struct description *stack, const py_object *string) {
  if (stack->used == sizeof stack->strings)
    return "";
  struct text text = text_over(stack->strings + stack->used, sizeof stack->strings - stack->used);
  python_add_string(&text, string);
  stack->used += text.length + 1;
  return text.data;
}

/* multiprocessing starts its processes with `python -c` too. */
static bool is_typed_program(const struct description *stack) {
  const char *callee = stack->count > 1 ? stack->frames[stack->count - 2].file : "";
  return stack->count && !strcmp(stack->frames[stack->count - 1].file, "<string>") &&
         !strstr(callee, "/multiprocessing/spawn.py") &&
         !strstr(callee, "/multiprocessing/forkserver.py");
}

/* "<string>" is the user's program under `python -c`. Elsewhere it is code that a library wrote,
 * such as a dataclass's __init__. */
static void demote_generated_strings(struct description *stack) {
  if (is_typed_program(stack))
    return;
  for (size_t i = 0; i < stack->count; i++)
    if (strcmp(stack->frames[i].file, "<string>") == 0)
      stack->frames[i].role = FRAME_SYSTEM;
}

static agent_site add_site(uint64_t key, struct python_frame frame, python_frame_mapper *map,
                           void *context, const char *boundary, agent_site caller) {
  struct description *stack = agent_needs(malloc(sizeof *stack));
  if (!stack)
    return 0;
  stack->count = stack->used = 0;
  do {
    struct agent_frame described = {.line = python_frame_line(&frame)};
    if (!described.line)
      continue;
    described.file = keep_string(stack, python_frame_file(&frame));
    described.function = keep_string(stack, python_frame_function(&frame));
    described.role = python_role_of(described.file);
    if (!strcmp(described.file, "<shim>") || (map && !map(&frame, &described, context)))
      continue;
    python_name_cell(&described);
    stack->frames[stack->count++] = described;
  } while (stack->count < MAX_FRAMES && python_outer_frame(&frame) && frame.record != boundary);
  demote_generated_strings(stack);
  agent_site site = agent_site_add_inside(key, stack->frames, stack->count, caller);
  free(stack);
  return site;
}

static bool is_users(const struct python_frame *frame) {
  enum { NO = 1, YES };
  static struct memo answers;
  uint64_t key = python_code_key(frame), answer = memo_find(&answers, key);
  if (!answer) {
    char file[PATH_MAX];
    struct text text = TEXT_OVER(file);
    python_add_string(&text, python_frame_file(frame));
    answer = *file != '<' && python_role_of(file) == FRAME_USER ? YES : NO;
    memo_put(&answers, key, answer);
  }
  return answer == YES;
}

static uint64_t key_of(struct python_frame innermost) {
  bool is_short = atomic_load_explicit(&agent_sites_are_short, memory_order_relaxed);
  return python_stack_key(innermost, is_short ? is_users : NULL);
}

agent_site python_site_from(struct python_frame innermost, uint64_t variant,
                            python_frame_mapper *map, void *context) {
  uint64_t key = hash_combine(key_of(innermost), variant + (python_cells_run << 32));
  agent_site site = agent_site_find(key);
  if (site)
    return site;
  int saved_errno = errno;
  site = add_site(key, innermost, map, context, NULL, 0);
  errno = saved_errno;
  return site;
}

agent_site python_site(void) {
  struct python_frame frame;
  return python_innermost_frame(&frame) ? python_site_from(frame, 0, NULL, NULL) : 0;
}

agent_site python_site_inside(struct python_frame innermost, const char *boundary,
                              agent_site caller) {
  uint64_t key = hash_combine(hash_combine(key_of(innermost), caller), python_cells_run);
  agent_site site = innermost.record == boundary ? caller : agent_site_find(key);
  return site ? site : add_site(key, innermost, NULL, NULL, boundary, caller);
}
