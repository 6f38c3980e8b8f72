/* The ways in which a program reaches a CUDA function, and the hook's place on each: a symbol that
 * is linked, one that dlsym() finds in a library, and a pointer from cuGetProcAddress(). */
#ifndef HOOKS_CUDA_ROUTES_H
#define HOOKS_CUDA_ROUTES_H

#include "agent/api/device.h"
#include "hooks/linking/lookup.h"

#include <stdatomic.h>

/* What the NULL stream means to a function. */
enum default_stream { STREAMLESS, LEGACY_STREAM, PER_THREAD_STREAM };

struct route {
  const char *symbol;
  const char *base_name; /* by which cuGetProcAddress() knows it, or NULL */
  int version;           /* of CUDA in which that name gives this signature */
  enum default_stream default_stream;
  void *exported, *handed_out;
  void *_Atomic behind_handed_out;
};

/* One call on its way through. */
struct passage {
  const struct route *route;
  void *real;
  const void *caller;
};

#define UNPACK(...) __VA_ARGS__
#define LIST_OF(parenthesised) UNPACK parenthesised
#define REAL(passage, parameters)                                                                  \
  ((int(*) parameters)(passage)->real) /* NOLINT(bugprone-macro-parentheses) */

/* Sends each call of `symbol` to `int body(const struct passage *, arguments)`. A linked caller
 * gets `missing` if no library has the function. */
#define ROUTE(id, symbol, base_name, version, default_stream, missing, body, parameters,           \
              arguments)                                                                           \
  AGENT_EXPORT int id##_exported parameters __asm__(symbol);                                       \
  static int id##_handed_out parameters;                                                           \
  static struct route id##_route = {symbol,        base_name,       version, default_stream,       \
                                    id##_exported, id##_handed_out, NULL};                         \
  __attribute__((section("tfc_routes"), used)) static struct route *const id##_entry =             \
      &id##_route;                                                                                 \
  int id##_exported parameters {                                                                   \
    struct passage passage = {&id##_route, NULL, __builtin_return_address(0)};                     \
    passage.real = lookup_for_caller(symbol, passage.caller);                                      \
    return passage.real ? body(&passage, UNPACK arguments) : (missing);                            \
  }                                                                                                \
  static int id##_handed_out parameters {                                                          \
    struct passage passage = {&id##_route, id##_route.behind_handed_out,                           \
                              __builtin_return_address(0)};                                        \
    return body(&passage, UNPACK arguments);                                                       \
  }

/* Another function of the library that holds `function`, or NULL. `name` must be a literal. */
void *route_neighbour(const void *function, const char *name);
/* Whether the agent stands before the program's libraries, as it does if it was preloaded. */
bool routes_are_in_place(void);

#endif
