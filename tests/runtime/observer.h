/* Interposes tfc_dispatch() and tfc_notify() as a debugger would, and holds every call of every
 * test to the promises of tfc_dispatch.h. */
#ifndef TESTS_RUNTIME_OBSERVER_H
#define TESTS_RUNTIME_OBSERVER_H

#include <stdbool.h>
#include <tfc_dispatch.h>

/* The first promise broken since the last call, or "". */
const char *contract_breach(void);

bool op_has_run(uint32_t index);

/* Called on this thread after each op and on each event, while they are set. */
extern _Thread_local void (*on_call)(const tfc_call *call);
extern _Thread_local void (*on_event)(const tfc_event *event);

#endif
