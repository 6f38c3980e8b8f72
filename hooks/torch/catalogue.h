/* What is known of PyTorch's operators by name. One that is not listed is simply scanned. */
#ifndef HOOKS_TORCH_CATALOGUE_H
#define HOOKS_TORCH_CATALOGUE_H

#include "hooks/torch/operators.h"

struct catalogue_entry {
  enum agent_family family;
  uint32_t traits;
  enum operator_role role;
  bool pairs_lists, takes_indices;
  bool overwrites;       /* in place, it does not read its first argument */
  bool writes_no_values; /* in place, it changes only shapes or flags */
  bool keeps_statistics;
  bool writes_first; /* argument, though its schema does not say so */
  enum collective_kind collective;
};

/* `name` is qualified, as in "aten::add_". */
struct catalogue_entry catalogue_look_up(const char *name);

/* Whether `word` is one of the space-separated `words`. A listed word may end in "*". */
bool catalogue_lists(const char *words, const char *word);

#endif
