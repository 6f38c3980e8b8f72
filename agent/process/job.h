/* This process's place in a distributed job, from its launcher's variables. */
#ifndef AGENT_PROCESS_JOB_H
#define AGENT_PROCESS_JOB_H

#include <stdint.h>

struct job {
  uint32_t rank; /* 0 outside a distributed job */
  uint32_t size; /* 0 if unknown */
  uint64_t key;  /* the same on every machine of the job, but perhaps for its next launch too */
};

struct job job_from_environment(void);

#endif
