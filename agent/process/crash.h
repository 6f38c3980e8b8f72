/* TFC_SIGNAL_HANDLER: on a crash, a source backtrace and the op in flight, then whatever the host
 * would have done. */
#ifndef AGENT_PROCESS_CRASH_H
#define AGENT_PROCESS_CRASH_H

void crash_install(void);

#endif
