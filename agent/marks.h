/* The agent's side of the events that are not ops. */
#ifndef AGENT_MARKS_H
#define AGENT_MARKS_H

#include "agent/events.h"
#include "common/trace/records.h"

/* For the summary of the current step. */
void marks_note_bad_outputs(uint64_t count);
void marks_note_loss(const struct agent_view *loss);
/* Adds those to the summary of a step whose ops have all been judged, and writes it. */
void marks_write_step(struct step_record *record);

/* Lists the host in the report. There is no need if it was this thread's last. */
void marks_note_host(const struct agent_host *host);
extern AGENT_THREAD_LOCAL const struct agent_host *marks_last_host;
/* Likewise, for a host that reports what a driver is asked, and perhaps no op. */
void marks_note_host_of_calls(const struct agent_host *host);

/* In a forked child, which has a journal of its own. */
void marks_forget(void);
/* For a new trace of threads that have run ops before. */
void marks_list_hosts_again(void);

#endif
