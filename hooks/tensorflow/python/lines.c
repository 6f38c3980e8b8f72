#include "hooks/tensorflow/python/lines.h"

#include "hooks/tensorflow/registry.h"

uint64_t line_key(const char *file, uint32_t number) {
  return hash_combine(hash_string(file), number);
}

const struct agent_frame *line_keep(const struct agent_frame *frame) {
  uint64_t key = hash_combine(line_key(frame->file, frame->line), frame->guessed);
  struct agent_frame *kept = registry_find(LINE_BY_TEXT, key);
  if (kept || !(kept = registry_allocate(sizeof *kept)))
    return kept;
  *kept = *frame;
  kept->file = registry_copy(frame->file);
  kept->function = registry_copy(frame->function);
  registry_put(LINE_BY_TEXT, key, kept);
  return kept;
}

agent_site line_as_guess(const struct agent_frame *line) {
  if (!line)
    return 0;
  uint64_t key = hash_combine((uintptr_t)line_as_guess, (uintptr_t)line);
  agent_site site = agent_site_find(key);
  struct agent_frame guess = *line;
  guess.guessed = true;
  return site ? site : agent_site_add(key, &guess, 1);
}
