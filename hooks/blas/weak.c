#include "hooks/blas/weak.h"

#include "agent/api/process.h"
#include "common/base/memo.h"
#include "common/linking/patch.h"
#include "hooks/linking/lookup.h"

#include <errno.h>
#include <link.h>
#include <string.h>

struct references {
  struct reference {
    const char *name;
    void **slot;
  } all[128];
  size_t count;
  uint64_t loads;
};

static atomic_bool may_run;
static uint64_t known_loads;

static void add_if_bound_to_agent(const char *name, void **slot, void *context) {
  struct references *found = context;
  for (const char *const *own = __start_tfc_blas; is_in_agent(*slot) && own < __stop_tfc_blas;
       own++)
    if (!strcmp(name, *own) && found->count < ARRAY_LENGTH(found->all))
      found->all[found->count++] = (struct reference){*own, slot};
}

/* A library that is unloaded and loaded again may get the same address. */
static int search_library(struct dl_phdr_info *library, size_t size, void *context) {
  static struct memo searched;
  struct references *found = context;
  uint64_t key = hash_combine(hash_combine(1, (uintptr_t)library->dlpi_phdr), library->dlpi_subs);
  (void)size;
  found->loads = library->dlpi_adds;
  if (found->loads == known_loads)
    return 1;
  if (memo_count(&searched, key) <= 1)
    each_weak_import(library, add_if_bound_to_agent, found);
  return 0;
}

void weak_references_clear(void) {
  if (!atomic_exchange(&may_run, false))
    return;
  static struct references found;
  int saved_errno = errno;
  found.count = 0;
  dl_iterate_phdr(search_library, &found);
  known_loads = found.loads;
  for (const struct reference *each = found.all; each < found.all + found.count; each++)
    if (!lookup_for_caller(each->name, (const void *)each->slot))
      patch_pointer(each->slot, NULL);
  errno = saved_errno;
  may_run = true;
}

__attribute__((constructor)) static void start(void) {
  may_run = agent_is_preloaded();
  weak_references_clear();
}
