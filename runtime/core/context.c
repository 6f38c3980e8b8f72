#include "runtime/core/context.h"

#include "runtime/core/autograd.h"
#include "runtime/core/backend.h"
#include "runtime/core/labels.h"
#include "runtime/core/tensor.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local tfc_status error_status;
static _Thread_local char error_message[1024];

context context_begin(const tfc_site *site, const char *function, const void *caller) {
  return (context){.site = site,
                   .function = function,
                   .caller = caller,
                   .scope = current_scope(),
                   .phase = TFC_PHASE_FORWARD,
                   .device = current_device(),
                   .builds_graph = grad_is_enabled()};
}

tfc_status context_end(context *cx) {
  while (cx->temporaries) {
    tfc_tensor *temporary = cx->temporaries;
    cx->temporaries = temporary->next;
    tensor_unref(temporary);
  }
  return cx->status;
}

tfc_tensor *context_return(context *cx, tfc_tensor *result) {
  result = cx->status == TFC_OK ? tensor_hand_over(result) : NULL;
  context_end(cx);
  return result;
}

void *fail(context *cx, tfc_status status, const char *format, ...) {
  if (cx->status == TFC_OK)
    cx->status = status;
  if (error_status != TFC_OK)
    return NULL;
  error_status = status;

  int name_length = (int)(strlen(cx->function) - strlen("_at"));
  int used = snprintf(error_message, sizeof error_message,
                      "%.400s:%d: %.*s: ", cx->site ? cx->site->file : "?",
                      cx->site ? cx->site->line : 0, name_length, cx->function);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error_message + used, sizeof error_message - used, format, arguments);
  va_end(arguments);
  return NULL;
}

void *fail_on_null(context *cx, const char *what) {
  return fail(cx, error_status == TFC_OK ? TFC_ERROR_ARGUMENT : error_status, "%s is NULL", what);
}

void *allocate_record(context *cx, size_t bytes) {
  void *record = calloc(1, bytes);
  return record
             ? record
             : fail(cx, TFC_ERROR_OUT_OF_MEMORY, "out of memory: malloc refused %zu bytes", bytes);
}

tfc_status tfc_error_status(void) {
  return error_status;
}

const char *tfc_error_message(void) {
  return error_message;
}

void tfc_error_clear(void) {
  error_status = TFC_OK;
  error_message[0] = '\0';
}
