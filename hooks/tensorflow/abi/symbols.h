/* Finds TensorFlow's symbols, and stands in for some of them. */
#ifndef HOOKS_TENSORFLOW_ABI_SYMBOLS_H
#define HOOKS_TENSORFLOW_ABI_SYMBOLS_H

#include "agent/api/events.h"
#include "hooks/kit/api.h"

#include <stdatomic.h>

/* The C++ functions below are called as C functions, which is right for one calling convention:
 * a returned absl::Status is a hidden first argument. Elsewhere nothing is interposed. */
#ifdef __x86_64__
#define TF_SUPPORTED true
#define TF_VISIBILITY AGENT_EXPORT
#else
#define TF_SUPPORTED false
#define TF_VISIBILITY
#endif

#define TF_MANGLED_STRING "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"

/* Begins the definition of `name`, which takes the place of `symbol`. TensorFlow's own function is
 * real_NAME(). */
/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarations */
#define TF_INTERPOSE(result, name, symbol, parameters)                                             \
  static result(*real_##name(void)) parameters {                                                   \
    static void *_Atomic address;                                                                  \
    if (!address)                                                                                  \
      address = tf_interposed_symbol(symbol);                                                      \
    return (result(*) parameters)address;                                                          \
  }                                                                                                \
  TF_VISIBILITY result name parameters __asm__(symbol);                                            \
  result name parameters
/* NOLINTEND(bugprone-macro-parentheses) */

/* The definition that the caller of an interposed function was linked against. */
void *tf_interposed_symbol(const char *name);

/* Like bind_symbols, over all of TensorFlow's libraries. */
const char *tf_bind_symbols(const struct symbol_binding *bindings, size_t count);

#endif
