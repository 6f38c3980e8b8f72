/* Times ops between tfc_profiler_start and tfc_profiler_stop. */
#ifndef RUNTIME_CORE_PROFILER_H
#define RUNTIME_CORE_PROFILER_H

#include "runtime/core/context.h"

#include <stdatomic.h>

extern atomic_bool profiler_is_on;

/* tfc_dispatch(), timed. */
tfc_status profiler_dispatch(const context *cx, const tfc_call *call);

#endif
