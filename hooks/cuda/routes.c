#include "hooks/cuda/routes.h"

#include "common/base/memo.h"

#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))
extern HIDDEN struct route *const __start_tfc_routes[], *const __stop_tfc_routes[];
#define EACH_ROUTE(entry)                                                                          \
  for (struct route *const *(entry) = __start_tfc_routes; (entry) < __stop_tfc_routes; (entry)++)

/* ---- dlsym ---- */

/* One wrapper can stand for one library. A second release of it, in one process, goes unseen. */
static void *hand_out(struct route *route, void *real) {
  if (!real || real == route->exported || real == route->handed_out)
    return real;
  int saved_errno = errno;
  void *library = library_of(real), *first = NULL;
  bool is_ours = atomic_compare_exchange_strong(&route->behind_handed_out, &first, real) ||
                 first == real || (library && library == library_of(first));
  dlerror(); /* the host's look-up has succeeded */
  errno = saved_errno;
  return is_ours ? route->handed_out : real;
}

static struct route *route_named(const char *symbol) {
  EACH_ROUTE (entry)
    if (!strcmp((*entry)->symbol, symbol))
      return *entry;
  return NULL;
}

static void *look_up_route(void *handle, const char *name) {
  return hand_out(route_named(name), real_dlsym()(handle, name));
}

static dlsym_function *advise(void *handle, const char *name) {
  bool may_be_ours =
      handle != RTLD_NEXT && handle != RTLD_DEFAULT && name[0] == 'c' && name[1] == 'u';
  return may_be_ours && route_named(name) ? look_up_route : NULL;
}
LOOKUP_ADVISER(advise);

/* ---- Linked callers ---- */

static struct memo neighbours;

void *route_neighbour(const void *function, const char *name) {
  uint64_t key = hash_combine(hash_combine(1, (uintptr_t)name), (uintptr_t)function);
  void *neighbour = (void *)memo_find(&neighbours, key);
  if (neighbour)
    return neighbour;
  int saved_errno = errno;
  void *library = library_of(function);
  if (library && (neighbour = real_dlsym()(library, name)))
    memo_put(&neighbours, key, (uintptr_t)neighbour);
  dlerror();
  errno = saved_errno;
  return neighbour;
}

bool routes_are_in_place(void) {
  void *first = real_dlsym()(dlopen(NULL, RTLD_LAZY), "InitializeInjection");
  dlerror();
  return first && library_of(first) == library_of(&neighbours);
}

/* ---- cuGetProcAddress ---- */

#define GET_ADDRESS (const char *name, void **function, int version, cuuint64_t flags, void *status)

/* A name gives other signatures in other versions of CUDA, so a wrapper is handed out only for the
 * very function that its own version gives. The older form ignores its last argument. */
static int get_address(const struct passage *passage, LIST_OF(GET_ADDRESS)) {
  int result = REAL(passage, GET_ADDRESS)(name, function, version, flags, status);
  enum default_stream wanted =
      flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? PER_THREAD_STREAM : LEGACY_STREAM;
  if (result != CUDA_SUCCESS || !*function)
    return result;
  void *real = *function;
  EACH_ROUTE (entry) {
    struct route *route = *entry;
    void *known = NULL;
    if (!route->base_name || strcmp(route->base_name, name) != 0 || route->version > version ||
        (route->default_stream != STREAMLESS && route->default_stream != wanted))
      continue;
    REAL(passage, GET_ADDRESS)(name, &known, route->version, flags, NULL);
    if (known == *function) {
      *function = hand_out(route, known);
      break;
    }
  }
  if (*function == real && !is_in_agent(real) &&
      (!strcmp(name, "cuStreamBeginCapture") || !strcmp(name, "cuStreamBeginCaptureToGraph")))
    agent_driver_is_hooked(false);
  return result;
}

ROUTE(get_address_v1, "cuGetProcAddress", "cuGetProcAddress", 11030, STREAMLESS,
      CUDA_ERROR_NOT_INITIALIZED, get_address,
      (const char *name, void **function, int version, cuuint64_t flags),
      (name, function, version, flags, NULL))
ROUTE(get_address_v2, "cuGetProcAddress_v2", "cuGetProcAddress", 12000, STREAMLESS,
      CUDA_ERROR_NOT_INITIALIZED, get_address, GET_ADDRESS,
      (name, function, version, flags, status))
