/* Runs a program without the host noticing, so that libdw never has to enter the host. */
#ifndef SYMBOLIZE_CHILD_H
#define SYMBOLIZE_CHILD_H

#include <stddef.h>
#include <sys/types.h>

struct child_job {
  char *const *argv; /* argv[0] is the program's path */
  char *const *environment;
  const void *input;
  size_t input_size;
  void *output;
  size_t output_capacity;
  int seconds; /* after which the program is killed */
};

/* Returns the size of the program's output if it exited with status 0, else -1. The host gets no
 * SIGCHLD, finds nothing in wait(), and gains no descriptor. Safe in a signal handler. */
ssize_t child_run(const struct child_job *job);

#endif
