/* The agent's own threads, which only a job of several ranks has. */
#ifndef AGENT_BASE_THREADS_H
#define AGENT_BASE_THREADS_H

#include <stdbool.h>

/* A detached thread that gets none of the host's signals. */
void thread_start_aside(void *(*run)(void *unused));
/* A thread would keep the process alive after its main thread has left by pthread_exit. */
bool main_thread_has_left(void);

#endif
