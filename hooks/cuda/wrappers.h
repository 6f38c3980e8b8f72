/* What the wrappers of the driver's functions share. */
#ifndef HOOKS_CUDA_WRAPPERS_H
#define HOOKS_CUDA_WRAPPERS_H

#include "hooks/cuda/calls.h"
#include "hooks/cuda/routes.h"

#define DRIVER_ROUTE(id, symbol, base_name, version, default_stream, body, parameters, arguments)  \
  ROUTE(id, symbol, base_name, version, default_stream, CUDA_ERROR_NOT_INITIALIZED, body,          \
        parameters, arguments)

/* A function and its twin for programs whose NULL stream is their thread's own. */
#define TWIN_ROUTES(id, base_name, revision, twin, version, body, parameters, arguments)           \
  DRIVER_ROUTE(id, base_name revision, base_name, version, LEGACY_STREAM, body, parameters,        \
               arguments)                                                                          \
  DRIVER_ROUTE(id##_twin, base_name revision twin, base_name, (version) > 7000 ? (version) : 7000, \
               PER_THREAD_STREAM, body, parameters, arguments)

/* The body of a wrapper. `call` is evaluated only after a success. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define PASS_ON(parameters, arguments, call)                                                       \
  bool is_reported = cuda_call_begin();                                                            \
  int result = REAL(passage, parameters) arguments;                                                \
  return !is_reported ? result                                                                     \
                      : cuda_call_end(result, passage->caller,                                     \
                                      result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY \
                                          ? (call)                                                 \
                                          : (struct agent_device_call){0})
/* NOLINTEND(bugprone-macro-parentheses) */

/* Those that are passed on as they come take up to six words. */
#define WORDS void *first, void *second, void *third, void *fourth, void *fifth, void *sixth
#define WORD_ARGUMENTS first, second, third, fourth, fifth, sixth
#define PASS_WORDS(passage) REAL(passage, (WORDS))(WORD_ARGUMENTS)
#define WORD_ROUTE(id, base_name, revision, version, body)                                         \
  DRIVER_ROUTE(id, base_name revision, base_name, version, STREAMLESS, body, (WORDS),              \
               (WORD_ARGUMENTS))
#define TWIN_WORD_ROUTES(id, base_name, revision, version, body)                                   \
  TWIN_ROUTES(id, base_name, revision, "_ptsz", version, body, (WORDS), (WORD_ARGUMENTS))

static inline CUstream meant(const struct passage *passage, CUstream stream) {
  bool is_per_thread = !stream && passage->route->default_stream == PER_THREAD_STREAM;
  return is_per_thread ? CU_STREAM_PER_THREAD : stream;
}

#endif
