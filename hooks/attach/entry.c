/* In a process that was running before the agent came, every call is bound already. This points
 * them at the agent, as the loader would have, and back again. */
#include "agent/api/device.h"
#include "agent/api/process.h"
#include "common/linking/patch.h"
#include "common/protocols/attach_link.h"
#include "common/settings/launch.h"
#include "hooks/kit/api.h"
#include "hooks/kit/imports.h"
#include "hooks/linking/lookup.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

struct redirection {
  struct redirection *next;
  void **slot, *original;
  void *library; /* held, so that the slot stays mapped */
};

static struct redirection *redirections;
static struct attach_answer answer;
static atomic_bool is_recording;
static atomic_flag is_redirecting = ATOMIC_FLAG_INIT;

static bool is_op(const char *name) {
  return starts_with(name, "tfc_") || strstr(name, "gem") || strstr(name, "syrk");
}

/* These tell a clean end from a kill. */
static bool is_exit(const char *name) {
  return !strcmp(name, "_exit") || !strcmp(name, "_Exit") || starts_with(name, "exec");
}

static void redirect(const char *name, void **slot, void *library) {
  static void *agent;
  if (!(is_op(name) || is_exit(name)) || starts_with(name, "cu") || !*slot || is_in_agent(*slot) ||
      is_in_agent(slot) || !(agent = agent ? agent : library_of(&answer)))
    return;
  void *replacement = real_dlsym()(agent, name);
  struct redirection *kept = is_in_agent(replacement) ? malloc(sizeof *kept) : NULL;
  if (!kept)
    return;
  struct link_map *map;
  dlinfo(library, RTLD_DI_LINKMAP, &map);
  *kept = (struct redirection){redirections, slot, *slot,
                               dlopen(*map->l_name ? map->l_name : NULL, RTLD_LAZY | RTLD_NOLOAD)};
  redirections = kept;
  answer.calls_redirected += patch_pointer(slot, replacement) && is_op(name);
}

static bool redirect_library(void *library, void *unused) {
  (void)unused;
  each_import(library, redirect, library);
  return false;
}

static int read_load_count(struct dl_phdr_info *library, size_t size, void *count) {
  (void)size;
  *(uint64_t *)count = library->dlpi_adds;
  return 1;
}

static bool redirect_new_libraries(const char *module) {
  static uint64_t known_count;
  uint64_t count = 0;
  dl_iterate_phdr(read_load_count, &count);
  if (!is_recording || (module && count == known_count) ||
      atomic_flag_test_and_set(&is_redirecting))
    return false;
  known_count = count;
  each_library(redirect_library, NULL);
  dlerror();
  atomic_flag_clear(&is_redirecting);
  return false;
}

static enum attach_outcome start(const char *settings) {
  char *environment[ATTACH_MAX_SETTINGS + 1] = {0};
  for (size_t i = 0; *settings && i < ATTACH_MAX_SETTINGS; i++, settings += strlen(settings) + 1)
    environment[i] = (char *)settings;
  agent_start_recording(environment);
  is_recording = true;
  if (!answer.has_python && python_api_bind()) {
    if (py.Py_IsFinalizing() || !python_join_late(&answer.is_ready)) {
      is_recording = false;
      agent_stop_recording();
      return ATTACH_IS_BUSY;
    }
    answer.has_python = true;
  }
  answer.calls_redirected = 0;
  if (!answer.has_python)
    answer.is_ready = true;
  /* Python's first announcement does it otherwise, when its lines and frameworks are known. */
  if (answer.is_ready)
    redirect_new_libraries(NULL);
  struct launch launch;
  launch_identify(&launch, options_get(), "");
  COPY_STRING(answer.folder, launch.folder);
  COPY_STRING(answer.run_id, launch.id);
  return ATTACH_DONE;
}

static enum attach_outcome stop(void) {
  if (atomic_flag_test_and_set(&is_redirecting))
    return ATTACH_IS_BUSY;
  is_recording = false;
  for (struct redirection *kept; (kept = redirections); free(kept)) {
    redirections = kept->next;
    patch_pointer(kept->slot, kept->original);
    if (kept->library)
      dlclose(kept->library);
  }
  atomic_flag_clear(&is_redirecting);
  agent_stop_recording();
  return ATTACH_DONE;
}

/* The command saves errno and every register. */
AGENT_EXPORT const struct attach_answer *ATTACH_ENTRY(const char *settings) {
  if (agent_is_preloaded())
    answer.outcome = ATTACH_WAS_PRELOADED;
  else if (agent_is_at_work())
    answer.outcome = ATTACH_IS_BUSY;
  else if (settings)
    answer.outcome = is_recording ? ATTACH_WAS_RECORDING : start(settings);
  else
    answer.outcome = is_recording ? stop() : ATTACH_WAS_NOT_RECORDING;
  return &answer;
}

__attribute__((constructor)) static void follow_imports(void) {
  if (!agent_is_preloaded())
    python_on_import(redirect_new_libraries);
}

/* For `pytest --tfc`. The text lasts until the next call. */
AGENT_EXPORT const char *tfc_agent_take_findings(void) {
  static char lines[4096];
  struct text text = TEXT_OVER(lines);
  agent_take_findings(&text);
  return lines;
}
