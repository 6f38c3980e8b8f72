/* When one rank stops at a finding, the others may wait for it in a collective for ever. It leaves
 * a note in the run folder, which a thread in each of them looks for. */
#ifndef AGENT_PROCESS_PEERS_H
#define AGENT_PROCESS_PEERS_H

#include "agent/process/job.h"

#include <stdbool.h>

/* Does nothing in a job of one rank. With no `listens`, this process only leaves notes. */
void peers_watch(const struct job *job, const char *folder, bool listens);

#endif
