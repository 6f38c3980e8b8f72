/* A preload that refuses the agent's allocations, and those that libc makes on its behalf.
 *
 * FAIL_NTH=N refuses the Nth, FAIL_FROM=N that one and all later, and FAIL_SITE=N all that come
 * from the Nth place in the agent to allocate. It says on stderr when it first refuses one. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_FRAMES = 16, MAX_SITES = 512 };

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);
/* NOLINTEND(bugprone-reserved-identifier) */

static struct dl_find_object agent, libc, loader;
static long nth, from, site;
static _Thread_local __attribute__((tls_model("initial-exec"))) bool is_busy;

static long setting(const char *name) {
  const char *value = getenv(name);
  return value ? strtol(value, NULL, 10) : 0;
}

__attribute__((constructor)) static void start(void) {
  backtrace((void *[1]){0}, 1); /* loads the unwinder */
  nth = setting("FAIL_NTH");
  from = setting("FAIL_FROM");
  site = setting("FAIL_SITE");
  _dl_find_object((void *)__libc_malloc, &libc);
  _dl_find_object(dlsym(RTLD_DEFAULT, "__tls_get_addr"), &loader);
  _dl_find_object(dlsym(RTLD_DEFAULT, "tfc_dispatch"), &agent);
}

static bool is_in(const struct dl_find_object *object, const void *address) {
  return address >= object->dlfo_map_start && address < object->dlfo_map_end;
}

/* The loader ends a process that has no memory for thread-local storage, whoever asks for it. */
__attribute__((noinline)) static const void *place_in_agent(const void *caller) {
  void *frames[MAX_FRAMES];
  if (!is_in(&libc, caller))
    return is_in(&agent, caller) ? caller : NULL;
  int count = backtrace(frames, MAX_FRAMES), at = 0;
  while (at < count && frames[at] != caller)
    at++;
  while (at < count && (is_in(&libc, frames[at]) || is_in(&loader, frames[at])))
    at++;
  return at < count && is_in(&agent, frames[at]) ? frames[at] : NULL;
}

static bool is_chosen(const void *place) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static const void *sites[MAX_SITES];
  static long count, refused;
  pthread_mutex_lock(&lock);
  long index = 0;
  while (index < MAX_SITES - 1 && sites[index] && sites[index] != place)
    index++;
  sites[index] = place;
  bool chosen = ++count == nth || (from && count >= from) || index + 1 == site;
  if (chosen && !refused++)
    (void)!write(STDERR_FILENO, "refused\n", strlen("refused\n"));
  pthread_mutex_unlock(&lock);
  return chosen;
}

static bool refuses(const void *caller) {
  if (is_busy || !agent.dlfo_map_start)
    return false;
  is_busy = true;
  const void *place = place_in_agent(caller);
  bool chosen = place && is_chosen(place);
  is_busy = false;
  if (chosen)
    errno = ENOMEM;
  return chosen;
}

#define CALLER __builtin_return_address(0)

void *malloc(size_t size) {
  return refuses(CALLER) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
  return refuses(CALLER) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size) {
  return refuses(CALLER) ? NULL : __libc_realloc(old, size);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  return refuses(CALLER) ? MAP_FAILED
                         : (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}
