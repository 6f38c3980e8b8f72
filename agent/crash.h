/* TFC_SIGNAL_HANDLER: on a crash, a source backtrace and the op in flight, then whatever the host
 * would have done. */
#ifndef AGENT_CRASH_H
#define AGENT_CRASH_H

void crash_install(void);
/* Gives the calling thread a stack on which to report a stack overflow. */
void crash_prepare_thread(void);

#endif
