/* Folded stacks for flame graphs: a line for each stack, with its self time in microseconds. */
#include "report/export/export.h"

#include "common/base/memo.h"
#include "report/cli/cli.h"
#include "report/profile/profile.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct fold {
  char *stack;
  uint64_t ns;
};

struct folding {
  struct key_map keys;
  LIST(struct fold) folds;
};

static void add_frame(struct text *line, const char *name) {
  size_t start = line->length + (line->length > 0);
  text_add(line, line->length ? ";" : "");
  text_add_escaped(line, name);
  for (size_t i = start; i < line->length; i++)
    line->data[i] = (char)(line->data[i] == ';' ? ',' : line->data[i]);
}

static void add_cost(struct folding *folding, struct process *process, const struct op_cost *cost,
                     bool names_rank) {
  static struct stack stack;
  static char buffer[32768];
  struct text line = TEXT_OVER(buffer);
  if (names_rank)
    text_addf(&line, "rank %" PRIu32, process->info.rank);
  add_frame(&line, phase_name(cost->place.phase));
  process_site(process, cost->place.site, &stack);
  for (const struct frame *frame = stack.frames + stack.count; frame-- > stack.frames;) {
    const char *place = TEXT_OF(text_add_place, frame, NULL);
    if (frame->role != FRAME_SYSTEM)
      add_frame(&line, TEXT_OF(text_addf, "%s (%s)",
                               is_set(frame->function) ? frame->function : "?", place));
  }
  add_frame(&line, process_name(process, cost->place.name));
  size_t index = key_map_add(&folding->keys, hash_bytes(buffer, line.length), SIZE_MAX);
  if (index == folding->folds.count)
    LIST_ADD(folding->folds)->stack = duplicate_string(buffer);
  folding->folds.items[index].ns += cost->self_ns;
}

int export_folded(const struct export *export) {
  static struct profile profile;
  const struct run *run = export->summary->run;
  struct folding folding = {0};
  struct new_file file;
  if (!export_open(&file, NULL, export->path))
    return EXIT_BAD_INPUT;
  LIST_EACH (process, run->processes) {
    if (!export_takes(export, process))
      continue;
    profile_open(&profile, process, export->steps);
    profile_measure(&profile, (struct profile_request){0});
    LIST_EACH (cost, profile.time.costs) {
      if (cost->calls)
        add_cost(&folding, process, cost,
                 !export->only && run->processes.items[run->processes.count - 1].info.rank);
    }
    profile_free(&profile);
  }
  LIST_EACH (fold, folding.folds) {
    fprintf(file.stream, "%s %" PRIu64 "\n", fold->stack, (fold->ns + 999) / 1000);
    free(fold->stack);
  }
  free(folding.folds.items);
  key_map_free(&folding.keys);
  return export_close(&file) ? EXIT_DONE : EXIT_BAD_INPUT;
}
