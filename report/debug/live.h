/* The program under `tfc debug -- CMD`. It runs in a session of its own, so that neither Ctrl-C nor
 * the debugger's death reaches it. */
#ifndef REPORT_DEBUG_LIVE_H
#define REPORT_DEBUG_LIVE_H

#include "common/protocols/debug_link.h"
#include "common/settings/launch.h"

#include <sys/types.h>

struct live {
  struct launch launch;
  uint64_t rank, skipped; /* which process to debug: the first of this rank after so many */
  pid_t child;
  int status;                /* the command's, once `child` is 0 */
  int listener, link;        /* `link` is open while the program is paused, and -1 otherwise */
  uint64_t pid, start_ticks; /* of the process being debugged, or 0 */
  struct debug_news news;
  char socket_folder[sizeof(struct sockaddr_un)];
};

/* Returns an exit status. On success the program is paused before its first op, or has ended. */
int live_start(struct live *live, char **command);
/* Returns when the program pauses again, which Ctrl-C asks for, or has ended. */
void live_run(struct live *live, struct debug_order *order);
/* Returns false if the values were not kept. Otherwise the caller frees the data. */
bool live_fetch(struct live *live, struct tensor_key key, struct dense *dense);
/* Ends the program, or else lets it go and waits for it. Returns the status to exit with. */
int live_finish(struct live *live, bool ends_program);

#endif
