/* Sees NumPy's calls, by swapping the C functions behind its objects. NumPy clears the processor's
 * flags before each loop and leaves them afterwards, whatever np.errstate says. So a clean call
 * costs one look at them. */
#include "common/linking/patch.h"
#include "hooks/kit/calls.h"
#include "hooks/kit/imports.h"
#include "hooks/kit/patches.h"
#include "hooks/numpy/report.h"

#include <fenv.h>
#include <stdio.h>
#include <string.h>

/* glibc raises some flags by hand in the x87 unit, so MXCSR alone would miss an overflow in exp. */
ALWAYS_INLINE bool has_flagged(void) {
  enum { FAULTS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW };
#if defined(__x86_64__)
  uint16_t x87;
  __asm__ volatile("fnstsw %0" : "=a"(x87) : : "memory");
  return (x87 | __builtin_ia32_stmxcsr()) & FAULTS;
#elif defined(__aarch64__)
  uint64_t status;
  __asm__ volatile("mrs %0, fpsr" : "=r"(status) : : "memory");
  return status & FAULTS;
#else
#error "reading the floating-point flags is not written for this processor"
#endif
}

ALWAYS_INLINE bool is_of_interest(void) {
  return atomic_load_explicit(numpy_interest, memory_order_relaxed);
}

static py_object *unless_stopped(bool may_go_on, py_object *result) {
  if (!may_go_on)
    py.Py_DecRef(result);
  return may_go_on ? result : NULL;
}

/* ---- Ufuncs, which operators on arrays call too ---- */

static py_vectorcall *call_ufunc;

static py_object *watch_ufunc(py_object *ufunc, py_object *const *arguments, size_t count,
                              py_object *keyword_names) {
  py_object *result = call_ufunc(ufunc, arguments, count, keyword_names);
  bool flagged = has_flagged();
  if (!result || !(flagged || is_of_interest()))
    return result;
  struct numpy_call call = {NULL, ufunc, arguments, vectorcall_count(count), result, flagged};
  return unless_stopped(numpy_report(&call), result);
}

static void tap_ufuncs(py_object *core) {
  py_object *add = py_own_attribute(core, "add"), *name, *object;
  py_object *members = py_get(core, "__dict__");
  if (!vectorcall_slot(add) || !members) {
    agent_blind("NumPy's arithmetic", "use NumPy 1.22 or later");
    return;
  }
  call_ufunc = *vectorcall_slot(add);
  for (ssize_t at = 0; py.PyDict_Next(members, &at, &name, &object);)
    if (py_type(object) == py_type(add) && *vectorcall_slot(object) == call_ufunc)
      *vectorcall_slot(object) = watch_ufunc;
}

/* ---- Everything else. Each has a tap of its own, and takes at most four words. ---- */

typedef py_object *any_function(py_object *, void *, void *, void *);

enum use {
  COMPUTES,
  COPIES,      /* it cannot make a bad value, and does not clear the flags */
  IS_OPERATOR, /* of a scalar */
  SHOWS_SELF,  /* as text, or in a file */
  SHOWS_ARGUMENTS,
};

enum { NB_ADD, NB_SUBTRACT, NB_MULTIPLY, NB_POWER = 5, NB_TRUE_DIVIDE = 30 };

#define CORE "_multiarray_umath"
#define OPERATOR(type, slot, name)                                                                 \
  { "numerictypes", type, name, IS_OPERATOR, slot }
#define SCALAR(type)                                                                               \
  OPERATOR(type, NB_ADD, "add"), OPERATOR(type, NB_SUBTRACT, "subtract"),                          \
      OPERATOR(type, NB_MULTIPLY, "multiply"), OPERATOR(type, NB_POWER, "power"),                  \
      OPERATOR(type, NB_TRUE_DIVIDE, "divide"),                                                    \
      {"numerictypes", type, "printed", SHOWS_SELF, TYPE_STR}, {                                   \
    "numerictypes", type, "printed", SHOWS_SELF, TYPE_REPR                                         \
  }

static const struct target {
  const char *module, *path, *name;
  enum use use;
  int slot; /* of a type; 0 for a function, unless it is an operator */
} targets[] = {
    {CORE, "add.reduce", ".reduce", COMPUTES, 0},
    {CORE, "add.accumulate", ".accumulate", COMPUTES, 0},
    {CORE, "add.reduceat", ".reduceat", COMPUTES, 0},
    {CORE, "add.outer", "outer", COMPUTES, 0},
    {CORE, "ndarray.astype", "astype", COMPUTES, 0},
    {CORE, "ndarray.dot", "dot", COMPUTES, 0},
    {CORE, "ndarray.cumsum", "cumsum", COMPUTES, 0},
    {CORE, "dot", "dot", COMPUTES, 0},
    {CORE, "c_einsum", "einsum", COMPUTES, 0},
    {CORE, "array", "array", COPIES, 0},
    {CORE, "where", "where", COPIES, 0},
    {CORE, "concatenate", "concatenate", COPIES, 0},
    {CORE, "ndarray.copy", "copy", COPIES, 0},
    {CORE, "ndarray.take", "take", COPIES, 0},
    SCALAR("float32"),
    SCALAR("float64"),
    {CORE, "ndarray", "printed", SHOWS_SELF, TYPE_STR},
    {CORE, "ndarray", "printed", SHOWS_SELF, TYPE_REPR},
    {CORE, "ndarray.__format__", "printed", SHOWS_SELF, 0},
    {CORE, "ndarray.tofile", "saved", SHOWS_SELF, 0},
    {"numerictypes", "generic.__format__", "printed", SHOWS_SELF, 0},
    {"builtins", "float.__format__", "printed", SHOWS_SELF, 0},
    {"builtins", "float", "printed", SHOWS_SELF, TYPE_REPR},
    {"npyio", "save", "saved", SHOWS_ARGUMENTS, 0},
    {"npyio", "savetxt", "saved", SHOWS_ARGUMENTS, 0},
    {"npyio", "savez", "saved", SHOWS_ARGUMENTS, 0},
    {"npyio", "savez_compressed", "saved", SHOWS_ARGUMENTS, 0},
};

static struct tap {
  any_function *real;
  enum { TAKES_OBJECTS, TAKES_TUPLE, TAKES_VECTOR } convention;
} taps[ARRAY_LENGTH(targets)];

static bool report_shown(const struct target *target, py_object *self, py_object *const *arguments,
                         size_t count) {
  bool may_go_on = target->use != SHOWS_SELF || numpy_report_shown(target->name, self, 0);
  for (size_t i = 0; target->use == SHOWS_ARGUMENTS && may_go_on && i < count; i++)
    may_go_on = numpy_report_shown(target->name, arguments[i], 0);
  return may_go_on;
}

__attribute__((noinline)) static bool report(size_t index, py_object *self, void *first,
                                             void *second, void *third, py_object *result,
                                             bool flagged) {
  const struct target *target = &targets[index];
  py_object *few[4];
  struct numpy_call call = {target->name, self, few, 0, result, flagged};
  if (target->use == IS_OPERATOR) {
    few[0] = self;
    few[1] = first;
    call = (struct numpy_call){target->name, NULL, few, 2, result, flagged};
  } else if (taps[index].convention == TAKES_VECTOR) {
    call.arguments = first;
    call.argument_count = vectorcall_count((size_t)second);
    if (target->use == SHOWS_ARGUMENTS && third)
      call.argument_count += py.PyTuple_Size(third);
  } else if (taps[index].convention == TAKES_TUPLE) {
    while (call.argument_count < ARRAY_LENGTH(few) &&
           (few[call.argument_count] = py_item(first, (ssize_t)call.argument_count)))
      call.argument_count++;
  }
  return target->use >= SHOWS_SELF ? report_shown(target, self, call.arguments, call.argument_count)
                                   : numpy_report(&call);
}

ALWAYS_INLINE py_object *watch(size_t index, py_object *self, void *first, void *second,
                               void *third) {
  enum use use = targets[index].use;
  /* The text of an array is made from that of its elements, which should not be judged first. */
  if (use >= SHOWS_SELF && !report(index, self, first, second, third, NULL, false))
    return NULL;
  py_object *result = taps[index].real(self, first, second, third);
  bool flagged = (use == COMPUTES || use == IS_OPERATOR) && has_flagged();
  if (!result || use >= SHOWS_SELF || !(flagged || is_of_interest()))
    return result;
  return unless_stopped(report(index, self, first, second, third, result, flagged), result);
}

// clang-format off
#define EACH_TAP(X) \
  X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) \
  X(17) X(18) X(19) X(20) X(21) X(22) X(23) X(24) X(25) X(26) X(27) X(28) X(29) X(30) X(31) \
  X(32) X(33) X(34) X(35) X(36) X(37) X(38)
// clang-format on
#define DEFINE(index)                                                                              \
  static py_object *watch_##index(py_object *self, void *first, void *second, void *third) {       \
    return watch(index, self, first, second, third);                                               \
  }
EACH_TAP(DEFINE)
#define LIST(index) watch_##index,
static any_function *const watchers[] = {EACH_TAP(LIST)};
_Static_assert(ARRAY_LENGTH(watchers) == ARRAY_LENGTH(targets), "each target needs a tap");

/* NumPy 2 has renamed its private modules. */
static py_object *module_named(const char *name) {
  static const char *const patterns[] = {"numpy._core.%s", "numpy.core.%s", "numpy.lib._%s_impl",
                                         "numpy.lib.%s", "%s"};
  for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++) {
    char path[64];
    snprintf(path, sizeof path, patterns[i], name);
    py_object *module = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), path);
    if (module)
      return module;
  }
  return NULL;
}

static void **slot_of(const struct target *target, py_object *object, struct tap *tap) {
  enum { METHOD_FASTCALL = 0x80 };
  struct py_method *method = method_definition(object);
  if (target->use == IS_OPERATOR)
    return (void **)*type_slot(object, TYPE_NUMBER_METHODS) + target->slot;
  if (target->slot)
    return type_slot(object, target->slot);
  tap->convention = !method || method->flags & METHOD_FASTCALL ? TAKES_VECTOR
                    : method->flags & PY_METHOD_VARARGS        ? TAKES_TUPLE
                                                               : TAKES_OBJECTS;
  return method ? (void **)&method->call : (void **)vectorcall_slot(object);
}

static void tap_targets(void) {
  for (size_t i = 0; i < ARRAY_LENGTH(targets); i++) {
    py_object *object =
        taps[i].real ? NULL : py_optional(module_named(targets[i].module), targets[i].path);
    void **slot = object ? slot_of(&targets[i], object, &taps[i]) : NULL;
    if (slot && *slot) {
      taps[i].real = (any_function *)*slot;
      patch_pointer(slot, (void *)watchers[i]);
    }
  }
}

/* ---- Indexing ---- */

static struct mapping_methods {
  void *length;
  py_object *(*get)(py_object *array, py_object *key);
  int (*set)(py_object *array, py_object *key, py_object *value);
} indexing;

static bool is_view_of(const py_object *part, const py_object *array) {
  return is_ndarray(part) &&
         ndarray_identify(part).storage.id == ndarray_identify(array).storage.id;
}

static py_object *watch_get(py_object *array, py_object *key) {
  py_object *result = indexing.get(array, key);
  if (!is_of_interest() || !result || is_view_of(result, array))
    return result;
  return unless_stopped(numpy_report(&(struct numpy_call){"index", array, .result = result}),
                        result);
}

/* The op's output is the part that was written, if a view can show that. */
static int watch_set(py_object *array, py_object *key, py_object *value) {
  int status = indexing.set(array, key, value);
  if (!is_of_interest() || status || !numpy_may_be_bad(value))
    return status;
  py_object *part = indexing.get(array, key);
  py.PyErr_Clear();
  bool may_go_on = numpy_report(
      &(struct numpy_call){"assign", value, .result = is_view_of(part, array) ? part : array});
  py.Py_DecRef(part);
  return may_go_on ? 0 : -1;
}

static void tap_indexing(void) {
  struct mapping_methods *methods = *type_slot(ndarray_type, TYPE_MAPPING_METHODS);
  indexing = *methods;
  patch_pointer((void **)&methods->get, (void *)watch_get);
  patch_pointer((void **)&methods->set, (void *)watch_set);
}

/* ---- Deaths ---- */

static void (*deallocators[4])(py_object *);

#define DEFINE_DEATH(index)                                                                        \
  static void forget_##index(py_object *object) {                                                  \
    if (atomic_load_explicit(agent_bad_tensor_count, memory_order_relaxed))                        \
      agent_forget(&(struct agent_storage){.id = (uintptr_t)object});                              \
    deallocators[index](object);                                                                   \
  }
DEFINE_DEATH(0)
DEFINE_DEATH(1)
DEFINE_DEATH(2)
DEFINE_DEATH(3)

static void watch_deaths(void) {
  static const char *const scalars[] = {"float16", "float32", "float64"};
  void (*const forgetters[])(py_object *) = {forget_0, forget_1, forget_2, forget_3};
  for (size_t i = 0; i < ARRAY_LENGTH(deallocators); i++) {
    py_object *type = i < ARRAY_LENGTH(scalars)
                          ? numpy_scalar_types[i] =
                                py_own_attribute(module_named("numerictypes"), scalars[i])
                          : ndarray_type;
    deallocators[i] = (void (*)(py_object *)) * type_slot(type, TYPE_DEALLOC);
    *type_slot(type, TYPE_DEALLOC) = (void *)forgetters[i];
  }
}

/* ---- scikit-learn ---- */

static patch_wrapper check_elements;
/* It gets here only for an array whose sum is not finite. */
static struct patch check_patch = {"sklearn.utils.validation",
                                   .name = "_assert_all_finite_element_wise",
                                   .wrapper = check_elements};

static py_object *check_elements(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  py_object *result = patch_call(&check_patch, arguments, keywords), *type, *value, *traceback;
  if (result)
    return result;
  py.PyErr_Fetch(&type, &value, &traceback);
  numpy_report_shown("scikit-learn", py_item(arguments, 0), AGENT_OP_VALIDATES);
  py.PyErr_Restore(type, value, traceback);
  return NULL;
}

static bool on_import(const char *module) {
  static bool is_attached;
  if (has_word("torch tensorflow jax", module))
    numpy_skip_first_op();
  if (starts_with(module, "sklearn"))
    patch_apply(&check_patch);
  if (!starts_with(module, "numpy") || !py_own_attribute(module_named("numerictypes"), "float64") ||
      !ndarrays_bind())
    return false;
  size_t mark = py_mark();
  if (!is_attached) {
    is_attached = true;
    watch_deaths();
    tap_indexing();
    tap_ufuncs(module_named(CORE));
  }
  tap_targets();
  py_unwind(mark);
  py.PyErr_Clear();
  return false;
}

__attribute__((constructor)) static void wait_for_numpy(void) {
  python_on_import(on_import);
}
