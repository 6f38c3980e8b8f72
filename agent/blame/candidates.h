/* Places at which the processor has trapped. Nothing follows their values, so none is a finding. */
#ifndef AGENT_BLAME_CANDIDATES_H
#define AGENT_BLAME_CANDIDATES_H

/* Both need LOCK_BLAME. */
void candidates_flush(void);
void candidates_forget(void);

#endif
