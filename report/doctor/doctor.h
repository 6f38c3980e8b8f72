/* `tfc doctor`: tries what the agent will need, and prints a line for each part as it goes. */
#ifndef REPORT_DOCTOR_DOCTOR_H
#define REPORT_DOCTOR_DOCTOR_H

#include <limits.h>
#include <stdbool.h>

/* A limit is something that tfc does not do here. A fault stops it from watching what it should. */
enum health { HEALTH_OK, HEALTH_LIMIT, HEALTH_FAULT };

struct doctor {
  char scratch[PATH_MAX]; /* a private folder */
  bool can_preload, has_gpu, has_fault;
};

void doctor_say(struct doctor *doctor, enum health health, const char *part, const char *format,
                ...) __attribute__((format(printf, 4, 5)));
/* The remedy for the line before. */
void doctor_mend(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct trial {
  int status;            /* as a shell would give it */
  char output[512];      /* the last line of stdout */
  char complaint[512];   /* and of stderr */
  char folder[PATH_MAX]; /* of the run */
};

/* Runs a command under the agent, with default settings. */
void doctor_try(struct doctor *doctor, char *const *command, struct trial *trial);

void doctor_check_machine(struct doctor *doctor);
/* Runs nothing of the command but its Python interpreter. */
void doctor_check_command(struct doctor *doctor, char **command);
/* `python` is the words that start an interpreter, of which there are `count`. */
void doctor_check_python(struct doctor *doctor, char **python, int count);

/* Run under the agent, this verb succeeds if the agent is loaded. */
#define DOCTOR_PROBE_VERB "doctor-probe"

#endif
