/* Ranks wait for each other, so their steps all take as long. The slow one is the one that does not
 * wait. */
#ifndef REPORT_PROFILE_STRAGGLER_H
#define REPORT_PROFILE_STRAGGLER_H

#include "report/read/op_index.h"
#include "report/read/run.h"

struct rank_pace {
  uint32_t rank;
  const char *host;
  double step_ns, waiting_ns; /* means over the measured steps */
};

struct ranks_pace {
  LIST(struct rank_pace) ranks;      /* empty for a job of one */
  const struct rank_pace *straggler; /* or NULL */
  double delay_ns;                   /* how much longer the typical other rank waits */
};

void pace_measure(struct ranks_pace *pace, const struct run *run, struct range steps);
void text_add_pace(struct text *text, const struct ranks_pace *pace);

#endif
