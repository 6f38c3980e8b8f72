#include "runtime/core/backend.h"

#include "runtime/core/context.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
  const char *name;
  const backend *backend;
} device_types[DEVICE_TYPE_COUNT] = {
    [TFC_DEVICE_CPU] = {"cpu", &cpu_backend},
    [TFC_DEVICE_CUDA] = {"cuda", NULL},
};

static _Thread_local tfc_device thread_device;
static _Thread_local char failure[160];

static bool is_known(tfc_device device) {
  return (unsigned)device.type < DEVICE_TYPE_COUNT;
}

const backend *backend_of(tfc_device device) {
  return is_known(device) ? device_types[device.type].backend : NULL;
}

const char *device_type_name(tfc_device device) {
  return is_known(device) ? device_types[device.type].name : "unknown";
}

tfc_device current_device(void) {
  return thread_device;
}

tfc_status tfc_use_device_at(const tfc_site *site, tfc_device device) {
  context cx = CONTEXT(site);
  const backend *chosen = backend_of(device);
  if (!chosen)
    fail(&cx, TFC_ERROR_DEVICE, "this build has no %s backend; use the CPU",
         device_type_name(device));
  else if ((unsigned)device.index >= MAX_DEVICES_PER_TYPE || device.index >= chosen->device_count())
    fail(&cx, TFC_ERROR_DEVICE, "there is no device %s:%d; the count is %d",
         device_type_name(device), device.index, chosen->device_count());
  else
    thread_device = device;
  return context_end(&cx);
}

tfc_status backend_fail(tfc_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(failure, sizeof failure, format, arguments);
  va_end(arguments);
  return status;
}

const char *backend_failure(void) {
  return failure;
}
