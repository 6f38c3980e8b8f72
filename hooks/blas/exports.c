/* Stands in front of BLAS, under every name that its routines go by.
 *
 * On x86-64 and aarch64, integers and pointers are passed apart from floating-point numbers, each
 * in eight bytes. So one signature that is longer than any routine's forwards them all unchanged,
 * whatever the width of their integers, with Fortran's hidden lengths too. */
#include "common/base/log.h"
#include "hooks/blas/op.h"
#include "hooks/blas/weak.h"
#include "hooks/linking/lookup.h"

#include <dlfcn.h>
#include <stdlib.h>

#define EACH_WORD(F)                                                                               \
  F(0), F(1), F(2), F(3), F(4), F(5), F(6), F(7), F(8), F(9), F(10), F(11), F(12), F(13), F(14),   \
      F(15), F(16), F(17), F(18), F(19)
#define PARAMETER(index) uint64_t word##index
#define ARGUMENT(index) word##index
#define KEPT(index) call->words[index]
#define PARAMETERS (EACH_WORD(PARAMETER), double real0, double real1)

typedef void any_routine PARAMETERS;

static void perform(const struct blas_call *call, void *real) {
  ((any_routine *)real)(EACH_WORD(KEPT), call->reals[0], call->reals[1]);
}

static void pass_on(const struct blas_call *call, const void *caller) {
  void *real = lookup_for_caller(call->function->symbol, caller);

  if (real) {
    blas_watch(call, caller, perform, real);
    return;
  }
  /* Returning would leave the result unwritten, which is worse. */
  log_message(LOG_ERROR, "the program called %s, and no library has it; link it to a BLAS",
              call->function->symbol);
  abort();
}

#define EXPORT(symbol, name, routine, dtype, is_fortran, is_wide)                                  \
  static const struct blas_function symbol##_function = {#symbol, name,       ROUTINE_##routine,   \
                                                         dtype,   is_fortran, is_wide};            \
  __attribute__((section("tfc_blas"), used)) static const char *const symbol##_entry = #symbol;    \
  AGENT_EXPORT void symbol PARAMETERS {                                                            \
    pass_on(&(struct blas_call){&symbol##_function, {EACH_WORD(ARGUMENT)}, {real0, real1}},        \
            __builtin_return_address(0));                                                          \
  }

/* OpenBLAS ends its 64-bit names in 64_ and MKL in _64. NumPy's and SciPy's wheels add scipy_. */
#define EXPORT_NAMES(letter, routine, dtype)                                                       \
  EXPORT(cblas_##letter##routine, "cblas_" #letter #routine, routine, dtype, false, false)         \
  EXPORT(cblas_##letter##routine##64_, "cblas_" #letter #routine, routine, dtype, false, true)     \
  EXPORT(cblas_##letter##routine##_64, "cblas_" #letter #routine, routine, dtype, false, true)     \
  EXPORT(scipy_cblas_##letter##routine, "cblas_" #letter #routine, routine, dtype, false, false)   \
  EXPORT(scipy_cblas_##letter##routine##64_, "cblas_" #letter #routine, routine, dtype, false,     \
         true)                                                                                     \
  EXPORT(letter##routine##_, #letter #routine, routine, dtype, true, false)                        \
  EXPORT(letter##routine##_64_, #letter #routine, routine, dtype, true, true)                      \
  EXPORT(scipy_##letter##routine##_, #letter #routine, routine, dtype, true, false)                \
  EXPORT(scipy_##letter##routine##_64_, #letter #routine, routine, dtype, true, true)

#define EXPORT_TYPES(routine)                                                                      \
  EXPORT_NAMES(s, routine, DTYPE_F32)                                                              \
  EXPORT_NAMES(d, routine, DTYPE_F64)                                                              \
  EXPORT_NAMES(c, routine, DTYPE_COMPLEX64)                                                        \
  EXPORT_NAMES(z, routine, DTYPE_COMPLEX128)

EXPORT_TYPES(gemm)
EXPORT_TYPES(gemv)
EXPORT_TYPES(syrk)
EXPORT_TYPES(gemm_batch)
EXPORT_TYPES(gemm_batch_strided)

/* ---- A program that asks whether it has a routine must get the true answer ---- */

static void *look_up_if_real(void *handle, const char *name) {
  void *found = real_dlsym()(handle, name);
  if (!is_in_agent(found))
    return found;
  void *library = handle == RTLD_DEFAULT ? library_of(__builtin_return_address(0)) : NULL;
  void *own = library ? real_dlsym()(library, name) : NULL;
  /* The last look-up leaves dlerror() as it should be. */
  return lookup_global(name)        ? real_dlsym()(handle, name)
         : own && !is_in_agent(own) ? real_dlsym()(library, name)
                                    : real_dlsym()(RTLD_NEXT, name);
}

/* A sanitizer looks strcmp up through dlsym, so this cannot use it. */
static dlsym_function *advise(void *handle, const char *name) {
  weak_references_clear();
  if (handle == RTLD_NEXT)
    return NULL;
  for (const char *const *symbol = __start_tfc_blas; symbol < __stop_tfc_blas; symbol++) {
    size_t at = 0;
    while (name[at] && name[at] == (*symbol)[at])
      at++;
    if (name[at] == (*symbol)[at])
      return look_up_if_real;
  }
  return NULL;
}
LOOKUP_ADVISER(advise);
