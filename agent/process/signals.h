/* Lets the agent see a signal before the host does. sigaction() and signal() are interposed, so the
 * host still sets and reads back its own handlers as if they were installed. */
#ifndef AGENT_PROCESS_SIGNALS_H
#define AGENT_PROCESS_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

void signals_go_first(int number, void (*handler)(int number, siginfo_t *info, void *context));

/* From that handler: does what the host's action would have done. Returns true if a handler of the
 * host's ran, and false if the default action will end the process once the handler returns. */
bool signals_pass_to_host(int number, siginfo_t *info, void *context);

#endif
