/* The event API, for the hook of a framework. device.h is for drivers, and process.h for start-up.
 *
 * A hook turns its host's calls into these events. Scanning, lineage, sinks, steps and the trace
 * happen behind this header, the same for every host. Any thread may call any function, and any
 * number of hooks may be live. All keep errno and none fails. On the CPU none takes a lock while
 * values are finite and names and sites are known. Ops on a GPU are judged a little later, so the
 * order to stop may come from a later call than that of its op. */
#ifndef AGENT_API_EVENTS_H
#define AGENT_API_EVENTS_H

#include "agent/api/op_types.h"
#include "agent/api/views.h"
#include "common/base/text.h"

#include <stdatomic.h>

/* Marks a function that interposes one of the host's. Everything else is hidden. */
#define AGENT_EXPORT __attribute__((visibility("default")))
/* Thread-local storage that the loader sets up in advance, so that using it never allocates. */
#define AGENT_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* ---- Ops ---- */

struct agent_op;

/* What a hook can find out about an op at some cost. Fields start as the op's own. */
struct agent_details {
  agent_site stack;
  agent_name scope;
  agent_name note; /* shown with the finding, such as "fused from MatMul, BiasAdd, Relu" */
  struct agent_op_type type; /* if the op stands for several, the one at fault */
  bool is_from_worker;       /* it takes in a batch that another process has loaded */
  agent_name file;           /* the checkpoint that it loads from */
  agent_name setting;        /* a non-finite one that it was given: "the learning rate of ..." */
};

/* One of `count` parts of a task. */
typedef void agent_share(void *task, int index, int count);

/* Any callback may be NULL. */
struct agent_host {
  const char *name; /* "runtime", "torch": listed under `hooks` in the report */
  /* Sites are one native frame, so the agent unwinds the rest of the stack at a birth. */
  bool native_sites;
  bool is_library;    /* it sees a program's calls of one library, and not all its ops */
  bool copies_unseen; /* its values may be copied or shared with no op, and enter somewhere else */
  bool ends_steps;    /* it reports AGENT_STEP_ENDS, so no step is inferred from its ops */
  /* Called when a non-finite value has an origin or a sink in this op, and for every op on a GPU,
   * from inside agent_op_begin, agent_op_end or agent_sink. The agent may hold its lock: never wait
   * for the host's locks in them. They may make names and sites. */
  void (*describe)(const struct agent_op *op, struct agent_details *details);
  agent_name (*name_tensor)(const struct agent_op *op, const struct agent_view *view);
  /* At a birth on the CPU: adds the op's arguments as JSON, for its script in report/repro. */
  void (*write_call)(const struct agent_op *op, struct text *json);
  /* From agent_op_end: runs a part on each of the threads that computed the op, whose caches hold
   * its output. Returns false to leave the whole task to the agent. */
  bool (*share_work)(agent_share *run, void *task);
  /* Lifetimes. `retain` keeps an input's values as they are, by taking a reference that stops the
   * host from freeing or reusing its memory. It returns false if it cannot. The agent retains from
   * agent_op_begin what may explain a fault, and releases it in agent_op_end. */
  bool (*retain)(const struct agent_op *op, const struct agent_view *input);
  void (*release)(const struct agent_op *op, const struct agent_view *input);
  /* Whether the view's storage is alive and has this memory, and the hook will call agent_free or
   * agent_flush_scans before that changes. Only `storage`, `data` and `offset` are read. */
  bool (*owns_memory)(const struct agent_view *view);
  /* With that, for a kernel that this thread launches on the host's tensors outside any op: sets
   * the op's place, phase and context. Returns false if the kernel is part of a region. With NULL
   * it only answers. */
  bool (*place_kernel)(struct agent_op *op);
};

enum agent_replay_end {
  AGENT_REPLAY_EXACT,
  AGENT_REPLAY_INEXACT, /* it may differ from the run, so finite values in it prove nothing */
  AGENT_REPLAY_RAISED,  /* the last op given to agent_replay_failed has refused its values */
  AGENT_REPLAY_REFUSED,
};

/* Runs a region again, op by op, on copies, and leaves the host as it was. It reports those ops as
 * usual, and gives agent_replayed its version of each output. Unless it is exact, it adds the
 * reason or the op's message to `why`. It is called one at a time, on a new thread unless
 * REPLAYS_HERE, while agent_op_end waits: so call that without the host's locks. */
typedef enum agent_replay_end agent_replay(const struct agent_op *region, struct text *why);

/* The hook owns this and all it points to, from agent_op_begin until agent_op_end. */
struct agent_op {
  const struct agent_host *host;
  struct agent_op_type type;
  struct agent_op_type forward; /* for a backward op, what is being differentiated; else zero */
  enum phase phase;
  agent_site site;     /* for a backward op, the site of the forward op; scope likewise */
  agent_name scope;    /* a name scope or module path */
  agent_name node;     /* the op's own whole name, where users know it by one */
  const void *context; /* the hook's own, for the callbacks */
  struct agent_view *inputs;
  const double *scalars; /* numeric arguments; a non-finite one is meant */
  uint32_t input_count, scalar_count;
  struct agent_view *outputs; /* set before agent_op_end; includes inputs that were written */
  uint32_t output_count;
  uint32_t graph;               /* tells apart the regions that one line calls */
  struct collective collective; /* the agent sets the sequence number */
  agent_replay *replay; /* of a region; called from agent_op_end if an output is newly bad */

  uint64_t elapsed_ns; /* for an op that is reported late: how long it has run before its begin */

  /* The agent's own. */
  uint64_t id, step, started_ns;
  struct queued *scanned_inputs;
  agent_name note;
  enum region_state region;
  bool reads_late, reads_batch, is_late, has_retained;
};

enum agent_action {
  AGENT_GO_ON,
  /* TFC_CHECK_NUMERICS asks for a stop. The finding is already saved and printed. A host that
   * carries on is told again each time the fault reaches a sink. */
  AGENT_STOP,
};

/* Starts to fetch what the agent knows of a storage that an op is about to list. */
void agent_prefetch(uint64_t storage_id);
void agent_op_begin(struct agent_op *op);
/* May be called on another thread than agent_op_begin. An op that failed ends with no outputs. */
enum agent_action agent_op_end(struct agent_op *op);
/* After AGENT_STOP on this thread: the finding in one line, for an exception. */
const char *agent_stop_message(void);

/* Scans of small tensors on a GPU are held back, to share a launch. Call this before memory may be
 * changed or released in a way that no op and no agent_free tells of. */
void agent_flush_scans(void);

/* For a hook that reports only the ops that matter. While the count is 0, no value is followed.
 * Otherwise the function tells, by `storage` and `data` alone, whether a view may hold one. */
extern const _Atomic size_t *const agent_bad_tensor_count;
bool agent_may_be_bad(const struct agent_view *view);
/* Scans a view on the CPU, and notes nothing. */
bool agent_is_finite(const struct agent_view *view);

/* ---- Roles ---- */

/* Holds for the view's storage until that dies. A view of a part gives the name to that part. */
void agent_set_role(const struct agent_view *view, enum agent_role role, agent_name name);
/* `name` may be NULL. */
enum agent_role agent_role_of(const struct agent_view *view, agent_name *name);
/* A tensor has been given other memory with no op, as by `weight.data = ...`. Its role moves. */
void agent_replace(const struct agent_view *old, const struct agent_view *replacement);

/* An optimizer is about to skip the reader's inputs: weights that it should train, and that have no
 * gradient. Call it only while agent_checks_weights() is true. */
void agent_no_gradient(const struct agent_op *reader);
bool agent_checks_weights(void);

/* ---- Regions ---- */

/* A region whose outputs are at hand when it ends is one op with AGENT_OP_REGION. Any other is
 * reported in parts, each an op that has happened already. `call` tells one region from another. */
enum agent_region_part {
  AGENT_REGION_BEGINS, /* a new run, which has read nothing yet */
  AGENT_REGION_READ,   /* the op's inputs */
  AGENT_REGION_WROTE,  /* the op's outputs, from its inputs and all that the run has read */
};
enum agent_action agent_region(enum agent_region_part part, agent_site call, struct agent_op op);
/* While on, this thread runs a part of a region that will be reported later, so the hooks of
 * libraries and drivers take it for an op in flight. */
void agent_enter_region(bool is_on);
/* From an agent_replay: `value` is what the replay gave for output `index` of the region. */
void agent_replayed(const struct agent_op *region, uint32_t index, const struct agent_view *value);
/* From an op of a replay, on any thread, before its agent_op_end. */
void agent_replay_failed(const struct agent_op *op);
/* From an agent_replay: whether each bad output of the region has been given a bad value. */
bool agent_replay_explains(const struct agent_op *region);
/* The same for one output, whether or not it is bad in the region. */
bool agent_replay_has_bad(const struct agent_op *region, uint32_t index);
/* The note for a region that the hook knows it cannot replay. */
agent_name agent_replay_refusal(const char *why);
/* Asks to keep memory for a replay. False if replays are off, or TFC_REPLAY_SIZE has no room. What
 * a running replay allocates on the CPU counts too, so asking for 0 tells whether it may go on. */
bool agent_replay_reserve(uint64_t bytes);
void agent_replay_release(uint64_t bytes);

/* Whether TFC_SCAN=guard is in force: no debugger, log or capture needs to see every op. */
bool agent_may_guard(void);
/* Whether it wants as little as possible observed in this step. */
bool agent_step_is_guarded(void);
/* Whether the inputs of `reader` are finite, and small enough to be squared and summed. It waits
 * for a device only if the last region has not just shown that. */
bool agent_are_moderate(struct agent_op *reader);

/* ---- Sinks ---- */

enum agent_sink_kind {
  AGENT_SINK_LOSS,      /* about to be differentiated */
  AGENT_SINK_LOSS_TERM, /* a part or a copy of that, which is not the step's loss in the report */
  AGENT_SINK_STATE,     /* about to be applied to the weights: lets `stop` act before the write */
  AGENT_SINK_STORED, /* has become lasting state with no op, as by being saved. `scope` names it. */
  AGENT_SINK_OUTPUT, /* read by the program: harm if it is a loss or a prediction, else `escaped` */
  AGENT_SINK_SHOWN,  /* a birth is printed or saved: harm if no framework runs or the reader
                        VALIDATES and has failed, else `escaped` */
  AGENT_SINK_SENT,   /* handed to another process, which judges it: only `escaped` */
  AGENT_SINK_FAILED, /* the reader has failed: harm if it VALIDATES, else `escaped`. A region is
                        replayed. */
  AGENT_SINK_REFUSES_NAN, /* the framework raises an error if it holds a NaN */
  AGENT_SINK_CHECK,       /* the program has asserted that it is finite */
};

/* Checks the inputs of `reader`, an op that need not begin or end. A value that no known op made
 * is said to enter at the reader's site. A replay has no sinks, but for a LOSS_TERM that its
 * region keeps inside, whose reader must say AGENT_OP_IN_REPLAY. */
enum agent_action agent_sink(enum agent_sink_kind kind, struct agent_op *reader);

/* ---- Steps, which count from 0 ---- */

/* The agent works out where a step ends from these and from the ops. */
enum agent_progress {
  AGENT_STEP_ENDS,
  AGENT_TAPE_BEGINS, /* this thread starts to record ops for a backward pass */
  AGENT_TAPE_ENDS,
  AGENT_BACKWARD_BEGINS,
  AGENT_GRADIENT_READY, /* of one more weight, which a hand-written update will write */
  AGENT_OPTIMIZER_BEGINS,
  AGENT_OPTIMIZER_ENDS, /* `who` is the optimizer, or NULL if this may be only a part of its step */
  AGENT_CALL_BEGINS,    /* of a graph; `who` is the graph if it takes gradients, else NULL */
  AGENT_CALL_ENDS,      /* in a program that has never trained, each such call is a step */
  AGENT_SIDE_CALL_ENDS, /* one that is no step by itself, as it builds or initialises */
  AGENT_MODEL_BEGINS,   /* new weights are being trained, so the loss may well start high */
  AGENT_PROGRAM_BEGINS, /* a notebook runs a cell: a fault that was reported is news again */
};
void agent_progress(enum agent_progress event, const void *who);
/* Of the program's own count, from 0. With AGENT_NO_EPOCH, the last one has ended. */
#define AGENT_NO_EPOCH UINT64_MAX
void agent_epoch_begins(uint64_t number);

/* ---- Samples ---- */

/* The program is given a batch: tensors with a row for each of `rows` samples. `indices` are those
 * in the dataset, or NULL. The agent follows the rows from op to op. */
void agent_batch(const struct agent_view *tensors, uint32_t count, uint64_t rows,
                 const int64_t *indices);
/* Batches with no indices may be rows of these tensors, which must stay alive until the next call.
 * The agent looks a guilty row up there. */
void agent_dataset(const struct agent_view *tensors, uint32_t count);
/* Whether ops still wait to be judged, as on a GPU, so that a finding may need older batches. */
bool agent_is_behind(void);

/* ---- Other events ---- */

/* An assertion of the program's has failed. The report lists the first at each site. */
void agent_failed_check(agent_site site, const char *text);
/* The program dies of this exception. `may_be_refusal`: programs raise the type for bad values. */
void agent_exception(const char *type, agent_site site, bool may_be_refusal);
/* While on, ops are traced whatever TFC_STEPS says. */
void agent_trace_all(bool is_on);
/* Trace scopes nest on each thread. */
void agent_scope_begin(agent_name name);
void agent_scope_end(void);
void agent_allocate(const struct agent_storage *storage, enum device_type device, uint32_t index);
void agent_free(const struct agent_storage *storage, enum device_type device, uint32_t index);
void agent_resize(const struct agent_storage *storage, uint64_t old_bytes, enum device_type device,
                  uint32_t index);
/* The host could not have the memory, and has failed or is about to. `bytes` is 0 if unknown. */
void agent_out_of_memory(agent_name op, agent_site site, uint64_t bytes, enum device_type device,
                         uint32_t index);
/* For a host that reports no allocations: lets go of what a dead storage held, and traces nothing.
 * Only the id is read. */
void agent_forget(const struct agent_storage *storage);

/* Says that something goes unchecked, as "float8_e8m0fnu tensors". The first call for each `what`
 * prints a warning with the remedy; the report lists them all. */
void agent_unwatched(const char *what, const char *remedy);
/* The same where harm could go unseen, so that the run cannot vouch for having no finding. */
void agent_blind(const char *what, const char *remedy);
/* The same for a whole framework. Hooks of the libraries that it calls then leave those alone. */
void agent_blind_to_framework(const char *what, const char *remedy);
/* Wraps an allocation without which something goes unchecked, and says so if it has failed. */
static inline void *agent_needs(void *memory) {
  if (!memory)
    agent_blind("some ops or their lines (out of memory)", "give the process more memory");
  return memory;
}

#endif
