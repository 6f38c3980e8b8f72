/* A C++ function returns an object through a hidden pointer. On x86-64 that is its first argument,
 * and on aarch64 it is in x8, which C cannot name. These cover functions of one argument or none.
 */
#ifndef HOOKS_TORCH_RETURNED_OBJECTS_H
#define HOOKS_TORCH_RETURNED_OBJECTS_H

#include <stdint.h>

#if defined(__aarch64__)
void call_for_object(void *result, const void *function, uintptr_t argument);
/* Defines `entry`, for C++ to call, which calls function(result, argument). */
#define OBJECT_RETURNING_ENTRY(entry, function)                                                    \
  __attribute__((used)) static const void *const entry##_target = (const void *)function;          \
  __attribute__((visibility("hidden"))) void entry(void);                                          \
  __asm__(".pushsection .text\n.balign 4\n" #entry                                                 \
          ": hint 34\nmov x1, x0\nmov x0, x8\nb " #function "\n.popsection")
#else
static inline void call_for_object(void *result, const void *function, uintptr_t argument) {
  ((void *(*)(void *, uintptr_t))function)(result, argument);
}
#define OBJECT_RETURNING_ENTRY(entry, function)                                                    \
  static __typeof__(function)(entry) __attribute__((alias(#function)))
#endif

#endif
