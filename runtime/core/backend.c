#include "runtime/core/backend.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const struct {
  const char *name;
  const backend *backend;
} device_types[DEVICE_TYPE_COUNT] = {
    [TFC_DEVICE_CPU] = {"cpu", &cpu_backend},
#ifdef TFC_WITH_CUDA
    [TFC_DEVICE_CUDA] = {"cuda", &cuda_backend},
#else
    [TFC_DEVICE_CUDA] = {"cuda", NULL},
#endif
};

static _Thread_local tfc_device thread_device;
static _Thread_local char failure[512];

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

bool device_open(context *cx, tfc_device device) {
  if (!is_known(device))
    return fail(cx, TFC_ERROR_DEVICE, "%d is not a tfc_device_type", (int)device.type);
  const backend *chosen = backend_of(device);
  if (!chosen)
    return fail(cx, TFC_ERROR_DEVICE,
                "this build has no %s backend; build it with nvcc on PATH, or use the CPU",
                device_type_name(device));
  int count;
  if (!backend_check(cx, chosen->count_devices(&count)))
    return false;
  if (device.index < 0 || device.index >= count)
    return fail(cx, TFC_ERROR_DEVICE, "there is no device %s:%d; use an index from 0 to %d",
                device_type_name(device), device.index, count - 1);
  return !chosen->open || backend_check(cx, chosen->open(device.index));
}

int tfc_device_count(tfc_device_type type) {
  const backend *chosen = backend_of((tfc_device){type, 0});
  int count;
  return chosen && chosen->count_devices(&count) == TFC_OK ? count : 0;
}

tfc_status tfc_use_device_at(const tfc_site *site, tfc_device device) {
  context cx = CONTEXT(site);
  if (device_open(&cx, device))
    thread_device = device;
  return context_end(&cx);
}

tfc_status tfc_synchronize_at(const tfc_site *site) {
  context cx = CONTEXT(site);
  const stream_methods *streams = backend_of(cx.device)->streams;
  if (streams)
    backend_check(&cx, streams->synchronize(cx.device.index));
  return context_end(&cx);
}

tfc_status backend_fail(tfc_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(failure, sizeof failure, format, arguments);
  va_end(arguments);
  return status;
}

bool backend_check(context *cx, tfc_status status) {
  return status == TFC_OK || fail(cx, status, "%s", failure);
}

tfc_status backend_fail_index(const char *prefix, int32_t index, int64_t position, int64_t limit,
                              const char *what) {
  return backend_fail(TFC_ERROR_ARGUMENT,
                      "%sindex %" PRId32 " at position %" PRId64 " is outside the %" PRId64 " %s",
                      prefix, index, position, limit, what);
}
