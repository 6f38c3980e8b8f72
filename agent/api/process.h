/* For hooks that deal with the process as a whole: its start, its end, its job and its signals. */
#ifndef AGENT_API_PROCESS_H
#define AGENT_API_PROCESS_H

#include "agent/api/events.h"

#include <signal.h>

/* The process has joined a job. This overrides its launcher's variables. */
void agent_set_rank(uint32_t rank, uint32_t world_size);
/* False until the process has reported something, as most processes never do. */
bool agent_is_recording(void);
/* A part of the program is over, such as a test. Adds a line for each finding since the last call.
 */
void agent_take_findings(struct text *text);
/* Stops a host that has no exceptions: flushes stdio, closes the trace, exits with status 1. */
_Noreturn void agent_stop_process(void);

/* A hook's function, in a list of the agent's. It must last, and be added once. */
struct agent_callback {
  void (*run)(void);
  struct agent_callback *next;
};
/* As the process ends, before the trace closes. A forked child starts with none. */
void agent_on_end(struct agent_callback *callback);
/* Whenever the host sets or reads a signal handler with sigaction(), perhaps from a signal handler.
 * An interpreter does that early in its start-up, which is the first safe moment to hook it. */
void agent_on_sigaction(struct agent_callback *callback);

/* ---- Floating-point traps ---- */

enum agent_trap_kind { AGENT_TRAP_INVALID, AGENT_TRAP_DIVISION, AGENT_TRAP_OVERFLOW };

/* Loads what a signal handler could not. */
void agent_prepare_for_traps(void);
/* From the handler of a signal that an instruction has raised, with the address after it. `script`
 * may be 0. Lists the place as a candidate, and returns how often it has trapped. */
uint64_t agent_trap(const struct agent_host *host, enum agent_trap_kind kind, const void *after,
                    agent_site script);
/* `filter` sees the signal before any other handler, and returns true to
 * keep it from them. */
void agent_filter_signal(int number, bool (*filter)(siginfo_t *info, void *context));

/* ---- A process that was running already ---- */

/* False if `tfc attach` has loaded the agent, so that it interposes nothing. */
bool agent_is_preloaded(void);
/* Opens a trace with these TFC_* settings, or closes it. No op may be reported meanwhile. */
void agent_start_recording(char *const *environment);
void agent_stop_recording(void);
/* Set between those two calls, for a hook that cannot take itself out. */
extern atomic_bool agent_is_paused;

#endif
