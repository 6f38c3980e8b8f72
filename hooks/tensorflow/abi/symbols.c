#include "hooks/tensorflow/abi/symbols.h"

#include "common/base/log.h"
#include "common/base/text.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

struct library_search {
  const char *name_part;
  size_t to_skip;
  const char *path;
};

static int match_library(struct dl_phdr_info *library, size_t size, void *context) {
  struct library_search *search = context;
  (void)size;
  if (!strstr(base_name(library->dlpi_name), search->name_part) || search->to_skip--)
    return 0;
  search->path = library->dlpi_name;
  return 1;
}

static bool is_in_agent(const void *address) {
  Dl_info theirs, ours;
  return dladdr(address, &theirs) && dladdr((void *)is_in_agent, &ours) &&
         theirs.dli_fbase == ours.dli_fbase;
}

/* Python loads TensorFlow with RTLD_LOCAL, so each library has to be asked by its handle. That
 * cannot be done from inside dl_iterate_phdr, which holds one of the loader's locks. */
static void *find_in_libraries(const char *name, const char *name_part, bool interposed) {
  for (size_t i = 0;; i++) {
    struct library_search search = {.name_part = name_part, .to_skip = i};
    if (!dl_iterate_phdr(match_library, &search))
      return NULL;
    void *library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
    void *address = library ? dlsym(library, name) : NULL;
    if (address && !(interposed && is_in_agent(address)))
      return address;
  }
}

static void *find_symbol(const char *name) {
  void *address = find_in_libraries(name, "tensorflow", false);
  if (!address)
    address = dlsym(RTLD_NEXT, name);
  dlerror(); /* or the host would take our failures for its own */
  return address;
}

void *tf_interposed_symbol(const char *name) {
  void *address = find_symbol(name);
  if (!address)
    address = find_in_libraries(name, ".so", true);
  if (!address) {
    /* The dynamic linker would have ended the program in the same way. */
    log_message(LOG_FATAL, "symbol lookup error: undefined symbol: %s", name);
    _exit(127);
  }
  dlerror();
  return address;
}

const char *tf_bind_symbols(const struct symbol_binding *bindings, size_t count) {
  for (size_t i = 0; i < count; i++) {
    void *address = find_symbol(bindings[i].name);
    if (!address)
      return bindings[i].name;
    memcpy(bindings[i].pointer, &address, sizeof address);
  }
  return NULL;
}
