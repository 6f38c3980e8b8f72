/* How the agent talks with `tfc debug`. The agent connects each time that it has something to say,
 * so that no descriptor stays open in the host. Both ends come from one build. */
#ifndef COMMON_PROTOCOLS_DEBUG_LINK_H
#define COMMON_PROTOCOLS_DEBUG_LINK_H

#include "common/trace/values_event.h"
#include "common/values/npy.h"

#include <limits.h>
#include <sys/un.h>

#define DEBUG_LINK_VERSION 1
#define DEBUG_MAX_FILTER_BYTES 8192

enum debug_event {
  DEBUG_STARTING, /* before the first op */
  DEBUG_RUNNING,  /* it asks whether to go on */
  DEBUG_AFTER_OP,
  DEBUG_AFTER_STEP,
  DEBUG_ENDING,
};

struct debug_news {
  uint32_t version, event;
  uint32_t rank, passed_slot;
  uint64_t pid, step, op_id;
  uint64_t passed_op;    /* the first whose output has passed the filter, or 0 */
  uint64_t unkept_count; /* tensors of this step for which there was no room */
  char folder[PATH_MAX];
  char complaint[512]; /* about the last order */
};

enum debug_command {
  DEBUG_GO_ON,
  DEBUG_RUN,
  DEBUG_PAUSE, /* the agent answers with news */
  DEBUG_FETCH, /* it answers with a struct dense of DTYPE_OTHER, or else of its type and the data */
  DEBUG_DETACH,
  DEBUG_QUIT,
};

struct debug_order {
  uint32_t command;
  struct tensor_key key;
  uint64_t steps, ops; /* to run at most; 0 for no limit */
  bool until_finding;
  uint64_t keep_bytes;
  /* Filters, or empty: run until a step in which the first passes, and keep what the second does.
   */
  char until[DEBUG_MAX_FILTER_BYTES], keep[DEBUG_MAX_FILTER_BYTES];
};

/* These return false if the other end has gone, and raise no SIGPIPE. */
bool link_send(int fd, const void *bytes, size_t size);
bool link_receive(int fd, void *bytes, size_t size);
/* Returns false if the path is too long. */
bool link_address(struct sockaddr_un *address, const char *path);
bool link_peer_is_same_user(int fd);

#endif
