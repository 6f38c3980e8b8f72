/* The state of the debugger. It reads ops from the run folder whether the program is paused or long
 * gone, and holds one step of them. */
#ifndef REPORT_DEBUG_SESSION_H
#define REPORT_DEBUG_SESSION_H

#include "report/debug/arrays/print.h"
#include "report/debug/live.h"
#include "report/debug/words.h"
#include "report/read/node_names.h"
#include "report/read/tensors.h"
#include "report/summary/summary.h"

#define VIEW_MAX_OPS 100000
#define SESSION_SCREENS 20
#define SESSION_BLOCKS 8

/* The step in view, or a part of a very long one. */
struct view {
  uint64_t step;
  struct op_list list;
  name_list names;
  bool is_part;
};

/* A finding, or the first origin of another cause. */
struct known_origin {
  uint64_t op_id;
  struct wire record;
  bool is_finding;
};

/* The op lasts until the next command. */
struct tensor {
  const struct traced_op *op;
  uint32_t slot;
  bool is_input;
};

struct session {
  struct live *live; /* NULL for a run that is over */
  char run_folder[PATH_MAX];
  bool has_process;
  struct process process;
  struct op_index index;
  LIST(struct known_origin) origins; /* the findings first, root cause first */

  struct view view;
  uint64_t position;       /* the id of the last op that has been replayed */
  struct tensor_key focus; /* what a command with no name is about */
  struct {
    uint64_t first_id;
    struct op_list list;
  } blocks[SESSION_BLOCKS];        /* of ops outside the view */
  LIST(struct traced_op *) strays; /* those that this command has looked up */

  struct words words;
  struct syntax_error error;
  struct screen screen; /* of this command, as is the arena */
  struct arena arena;
  struct screen screens[SESSION_SCREENS];
  size_t screen_count, screen_shown; /* counted over the whole session */
  struct printing printed;           /* by the newest screen, if it has data */
  struct arena printed_arena;
  bool has_printed; /* this command has set those */
  char search[PATTERN_MAX_BYTES + 2];

  bool colour, pages;
  uint64_t depth, keep_bytes;
  enum { SESSION_OPEN, SESSION_EXITS, SESSION_DETACHES } state;
};

/* Reads the process again, as far as it has got. */
void session_load(struct session *session, const char *process_folder);
/* Lists a finding that the report has put together from several processes. */
void session_add_finding(struct session *session, struct finding *finding);
void session_free(struct session *session);
void session_end_command(struct session *session);

/* Show the first traced step at or after `step`, or the step of an op. Ops after `last_id` are left
 * out. Both return false, changing nothing, if the trace has none. */
bool view_step(struct session *session, uint64_t step);
bool view_op(struct session *session, uint64_t op_id, uint64_t last_id);
void view_last_step(struct session *session);
bool view_holds(const struct session *session, const struct traced_op *op);

/* NULL if it is not in the trace. The second lasts only until the next look-up. */
const struct traced_op *session_op(struct session *session, uint64_t id);
const struct traced_op *session_peek_op(struct session *session, uint64_t id);

/* What the journal says of a non-finite value that began at this op, or NULL. It lasts until the
 * next call. */
const struct finding *session_origin_at(struct session *session, uint64_t op_id);
const struct finding *session_finding(struct session *session, size_t index);

static inline const struct traced_tensor *tensor_facts(struct tensor tensor) {
  return (tensor.is_input ? tensor.op->tensors : op_outputs(tensor.op)) + tensor.slot;
}

static inline struct tensor_key tensor_key_of(struct tensor tensor) {
  return (struct tensor_key){tensor.op->id, tensor.slot, tensor.is_input};
}

#define SESSION_FAIL(session, at, ...) syntax_fail(&(session)->error, at, __VA_ARGS__)

#endif
