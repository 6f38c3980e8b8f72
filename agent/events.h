/* The event API: all that a hook may use of the agent.
 *
 * A hook turns its host's calls into these events and says what is a sink, what is meant and what
 * is unwritten. Scanning, lineage, blame and the trace happen behind this header, the same for
 * every host. Any thread may call any function. All keep errno and none fails. On the CPU none
 * takes a lock while values are finite and names and sites are known. Ops on a GPU are judged a
 * little later, so a verdict may come from a later call than that of its op. */
#ifndef AGENT_EVENTS_H
#define AGENT_EVENTS_H

#include "common/base/kinds.h"

#include <signal.h>
#include <stdatomic.h>

/* Marks a function that interposes one of the host's. Everything else is hidden. */
#define AGENT_EXPORT __attribute__((visibility("default")))
/* Thread-local storage that the loader sets up in advance, so that using it never allocates. */
#define AGENT_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* ---- Names and sites. Ids stay valid for good, across fork too. 0 means none. ---- */

typedef uint32_t agent_name;
typedef uint32_t agent_site;

/* Hashes the text, so keep the id if you need it for every op. NULL and "" give 0. */
agent_name agent_name_of(const char *text);
/* "" for 0, and for a name that is reserved but not resolved. */
const char *agent_text_of(agent_name name);
/* An id for text that is not known yet, such as a module path that needs the GIL. */
agent_name agent_name_reserve(void);
void agent_name_resolve(agent_name reserved, const char *text);

struct agent_frame {
  const void *return_address; /* native code; if NULL, the next three fields describe a script */
  const char *file;
  const char *function;
  uint32_t line;
  enum frame_role role;
  bool guessed; /* the hook could not be sure of this line */
};

#define AGENT_MAX_FRAMES 64

/* A site is a call stack, innermost frame first, under a key that the hook makes cheaply (see
 * hash_combine). A stack that is too deep loses inner non-user frames first, then outer frames. */
agent_site agent_site_find(uint64_t key);
agent_site agent_site_add(uint64_t key, const struct agent_frame *frames, size_t count);
/* The one-frame site of a return address into the user's native code. */
agent_site agent_site_of_address(const void *return_address);

/* ---- Views ---- */

enum agent_view_flag {
  /* On an input: the op may write it in place, so the agent looks at it beforehand. Leave out
   * of the inputs what the op writes without reading, such as an out= argument. */
  AGENT_VIEW_MUTABLE = 1 << 0,
  /* On an output: it shares memory that exists already, and the op wrote nothing to it. */
  AGENT_VIEW_ALIAS = 1 << 1,
  /* On an output: the op updated lasting state (weights, optimizer state, running statistics),
   * which is a sink. List the old value as a MUTABLE input if it is at hand, so that an update that
   * leaves bad elements as they were can be excused. Do not set this when state gets its first
   * value. An old value in another storage is recognised by having the same `handle`. */
  AGENT_VIEW_STATE = 1 << 2,
  /* On an output: it can only be non-finite if output 0 is, which saves a scan. */
  AGENT_VIEW_FOLLOWS_FIRST = 1 << 3,
  /* On an input or output: non-finite values that nothing else explains are a constant, put there
   * on purpose. */
  AGENT_VIEW_MEANT = 1 << 4,
  /* On an output: the values come from outside any op (an array, a file, a feed). On a carrier:
   * it is an input pipeline, which passes births on, while data enters again where it comes out. */
  AGENT_VIEW_ENTERED = 1 << 5,
  /* On an output: allocated but not written. It is not scanned. With ENTERED: data that is too
   * large to scan, such as a mapped file. */
  AGENT_VIEW_UNWRITTEN = 1 << 6,
  /* On an output of a collective: other processes write it, perhaps later. It is not scanned. */
  AGENT_VIEW_RECEIVED = 1 << 7,
  /* On an output: the storage is new, even though the view may not cover all of it. */
  AGENT_VIEW_FRESH = 1 << 8,
  /* On an input of a backward op: the forward op made it out of sight. Non-finite values in it are
   * blamed on those that the forward op read (see AGENT_OP_SAVES), or else on the op itself. */
  AGENT_VIEW_SAVED = 1 << 9,
  /* On an output: a sink, for a host in which neither a loss nor the weights can be seen. */
  AGENT_VIEW_RESULT = 1 << 10,
  /* With RESULT: only a birth is a finding. A value that came in is marked `escaped`. */
  AGENT_VIEW_IF_BORN = 1 << 11,
  /* With STATE: an optimizer's own state, which goes into an update of the weights. */
  AGENT_VIEW_MOMENT = 1 << 12,
};

/* Memory that views share. Addresses are reused, so identity is the pair (id, generation). */
struct agent_storage {
  uint64_t id;         /* usually an address; never 0 */
  uint64_t generation; /* a counter if the host has one, else any fingerprint of the storage */
  uint64_t bytes;
};

/* The agent's notes on a view for the length of one op. Hooks need not initialise them. */
struct agent_view_notes {
  uint64_t producer;
  uint64_t bad_count;
  struct digest *digest;
  agent_name producer_name;
  agent_site producer_site;
  uint32_t absmax; /* the bits of a float32 */
  uint16_t producer_slot;
  uint8_t knowledge, classes, marks;
};

struct agent_view {
  const void *data; /* the first element; readable from agent_op_begin to agent_op_end */
  const int64_t *shape;
  const int64_t *strides; /* in elements, of any sign; NULL if dense in row-major order */
  struct agent_storage storage;
  uint64_t offset;    /* of `data` in the storage, in bytes */
  const void *handle; /* the hook's own, for agent_host.name_tensor */
  void *stream;       /* on a GPU, the CUstream on which the op uses `data` */
  uint32_t rank;
  enum dtype dtype;
  enum device_type device;
  uint32_t device_index;
  uint32_t flags;
  /* For ops on lists of tensors: only inputs of an output's own group, or of group 0, can
   * explain it. An output of group 0 may come from any input. */
  uint32_t group;
  struct agent_view_notes notes;
};

/* ---- Ops ---- */

/* The arithmetic of an op, for explaining a fault. Operands count in order: the input views,
 * then the scalars. */
enum agent_family {
  AGENT_FAMILY_OTHER,
  AGENT_FAMILY_ADD,
  AGENT_FAMILY_SUB,
  AGENT_FAMILY_MUL,
  AGENT_FAMILY_DIV,
  AGENT_FAMILY_RECIPROCAL,
  AGENT_FAMILY_LOG,
  AGENT_FAMILY_LOG1P,
  AGENT_FAMILY_EXP,
  AGENT_FAMILY_SQRT,
  AGENT_FAMILY_RSQRT,
  AGENT_FAMILY_POW,
  AGENT_FAMILY_SQUARE,
  AGENT_FAMILY_INVERSE_TRIG, /* acos, asin, atanh: defined on [-1, 1] */
  AGENT_FAMILY_CAST,
  AGENT_FAMILY_MATMUL, /* convolutions too */
  AGENT_FAMILY_SUM,
  AGENT_FAMILY_MEAN,
  AGENT_FAMILY_NORM,      /* a Euclidean length or a standard deviation */
  AGENT_FAMILY_NORMALIZE, /* layer, batch and group norm */
  AGENT_FAMILY_SOFTMAX,   /* log-softmax and attention too */
  AGENT_FAMILY_CROSS_ENTROPY,
  AGENT_FAMILY_UPDATE,          /* a plain optimizer step */
  AGENT_FAMILY_ADAPTIVE_UPDATE, /* one that divides by sqrt(v) + eps */
};

enum agent_op_trait {
  /* Each output element comes from the inputs at its own index, broadcast as in NumPy. */
  AGENT_OP_ELEMENTWISE = 1 << 0,
  /* Each output element is zero, a scalar argument or, up to sign, an input element of the same
   * type. With clean inputs the scan is skipped. */
  AGENT_OP_SELECTS = 1 << 1,
  /* A compiled region, whose inner ops cannot be seen. */
  AGENT_OP_FUSED = 1 << 2,
  /* Multiplies the loss by a loss scale: an overflow here does not count against the loss. */
  AGENT_OP_SCALES_LOSS = 1 << 3,
  /* Reads only the shapes of its inputs (zeros_like), or writes none of their values. */
  AGENT_OP_IGNORES_VALUES = 1 << 4,
  /* May keep values that the hook cannot see for its backward ops. Read at agent_op_end. */
  AGENT_OP_SAVES = 1 << 5,
  /* Part of a graph, which may update the weights before it has computed the step's loss. */
  AGENT_OP_UNORDERED = 1 << 6,
  /* With ELEMENTWISE, the op's whole formula, from which an output may be known to be finite. */
  AGENT_OP_MULTIPLIES = 1 << 7, /* the product of its operands, or the square of a single one */
  AGENT_OP_ADDS = 1 << 8,       /* its first operand, plus or minus the product of the others */
  AGENT_OP_BLENDS = 1 << 9,     /* a + (b - a) * c */
  AGENT_OP_DIVIDES = 1 << 10,   /* a / b, perhaps rounded to a whole number */
};

struct agent_op_type {
  agent_name name;
  enum agent_family family;
  uint32_t traits;
};

struct agent_op;

/* What a hook can find out about an op at some cost. Fields start as the op's own. */
struct agent_details {
  agent_site stack;
  agent_name scope;
  agent_name note; /* shown with the finding, such as "fused from MatMul, BiasAdd, Relu" */
  struct agent_op_type type; /* if the op stands for several, the one at fault */
};

/* One of `count` parts of a task. */
typedef void agent_share(void *task, int index, int count);

struct agent_host {
  const char *name; /* "runtime", "torch": listed under `hooks` in the report */
  /* Sites are one native frame, so the agent unwinds the rest of the stack at a birth. */
  bool native_sites;
  bool is_library; /* it sees a program's calls of one library, and not all its ops */
  /* Both may be NULL. They are called when a non-finite value has an origin or a sink in this op,
   * and for every op on a GPU, from inside agent_op_begin, agent_op_end or agent_sink. The agent
   * may hold its lock: never wait for the host's locks in them. They may make names and sites. */
  void (*describe)(const struct agent_op *op, struct agent_details *details);
  agent_name (*name_tensor)(const struct agent_op *op, const struct agent_view *view);
  /* May be NULL. From agent_op_end: runs a part on each of the threads that computed the op, whose
   * caches hold its output. Returns false to leave the whole task to the agent. */
  bool (*share_work)(agent_share *run, void *task);
};

/* The hook owns this and all it points to, from agent_op_begin until agent_op_end. */
struct agent_op {
  const struct agent_host *host;
  struct agent_op_type type;
  struct agent_op_type forward; /* for a backward op, what is being differentiated; else zero */
  enum phase phase;
  agent_site site;     /* for a backward op, the site of the forward op; scope likewise */
  agent_name scope;    /* a name scope or module path */
  const void *context; /* the hook's own, for agent_host.describe */
  struct agent_view *inputs;
  const double *scalars; /* numeric arguments; a non-finite one is meant */
  uint32_t input_count, scalar_count;
  struct agent_view *outputs; /* set before agent_op_end; includes inputs that were written */
  uint32_t output_count;

  /* The agent's own. */
  uint64_t id, step, started_ns;
  bool reads_cuda, is_late;
};

enum agent_verdict {
  AGENT_GO_ON,
  /* TFC_CHECK_NUMERICS asks for a stop. The finding is already saved and printed. A host that
   * carries on is told again each time the fault reaches a sink. */
  AGENT_STOP,
};

void agent_op_begin(struct agent_op *op);
/* May be called on another thread than agent_op_begin. An op that failed ends with no outputs. */
enum agent_verdict agent_op_end(struct agent_op *op);

struct agent_running_op {
  uint64_t id, step;
  agent_name name;
  agent_site site;
  const struct agent_host *host;
  /* The last allocation that a GPU's driver refused during the op, which may yet recover. */
  uint64_t refused_bytes;
  uint32_t refusing_device;
};
/* The op that this thread has begun and not ended, or NULL. */
const struct agent_running_op *agent_op_in_flight(void);
void agent_device_refusal(uint64_t bytes, uint32_t device_index);

/* For marking ops and steps in another tool. The callbacks run on the host's thread, just around
 * the op's own work, and when a step has ended. There is room for one of each. */
void agent_on_op(void (*begin)(const struct agent_op *op), void (*end)(const struct agent_op *op));
void agent_on_step(void (*callback)(uint64_t step));

/* ---- Sinks ---- */

enum agent_sink_kind {
  AGENT_SINK_LOSS,       /* about to be differentiated */
  AGENT_SINK_STATE,      /* about to be applied to the weights: lets `stop` act before the write */
  AGENT_SINK_OUTPUT,     /* read by the program: not a finding, but its birth is marked `escaped` */
  AGENT_SINK_CHECK,      /* the program has asserted that it is finite */
  AGENT_SINK_LOSS_SCALE, /* one number, just updated: below 1, the scale has collapsed */
};

/* Checks the inputs of `reader`, an op that need not begin or end. A value that no known op made
 * is said to enter at the reader's site. */
enum agent_verdict agent_sink(enum agent_sink_kind kind, struct agent_op *reader);

/* A loss scaler has skipped so many steps that its scale is below 1. What the backward pass last
 * carried is no longer excused. */
enum agent_verdict agent_loss_scale_collapsed(void);

/* After AGENT_STOP on this thread: the finding in one line, for an exception. */
const char *agent_stop_message(void);
/* Stops a host that has no exceptions: flushes stdio, closes the trace, exits with status 1. */
_Noreturn void agent_stop_process(void);

/* ---- Other events ---- */

/* A training step has ended. Steps count from 0. */
void agent_step(void);
/* An assertion of the program's has failed. The report lists the first at each site. */
void agent_failed_check(agent_site site, const char *text);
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

/* A request to a device's driver. */
struct agent_device_call {
  enum device_work kind;
  agent_name name; /* a kernel's, as the driver gives it, or the direction of a copy */
  agent_site site; /* not read if this thread has an op in flight, whose site it then takes */
  uint32_t device_index;
  uint32_t correlation; /* joins the call to the device's own timings; 0 if there are none */
  uint64_t stream;
  uint32_t grid[3], block[3]; /* of a kernel */
  uint64_t address, bytes;    /* of the others */
};
void agent_device_call(const struct agent_host *host, const struct agent_device_call *call);

/* When the device really did it. This may come on any thread, long after the call. */
struct agent_device_time {
  enum device_work kind;
  agent_name name;
  uint32_t device_index, correlation, stream_number;
  uint64_t start_ns, duration_ns; /* on CLOCK_REALTIME */
};
void agent_device_time(const struct agent_device_time *time);

/* Whether this thread is inside the agent, so that what it asks of a driver is not the host's. */
bool agent_is_at_work(void);
/* Whether a host that is not a mere library has reported an op. */
bool agent_has_framework(void);
bool agent_thread_has_run_op(void);
/* The calling thread's native stack, from the frame that `return_address` leads to outwards. */
agent_site agent_site_of_stack(const void *return_address);
/* Calls `callback` as the process ends, before the trace closes. There is room for one. */
void agent_on_end(void (*callback)(void));

/* ---- Floating-point traps ---- */

enum agent_trap_kind { AGENT_TRAP_INVALID, AGENT_TRAP_DIVISION, AGENT_TRAP_OVERFLOW };

/* Loads what a signal handler could not. */
void agent_prepare_for_traps(void);
/* From the handler of a signal that an instruction has raised, with the address after it. `script`
 * may be 0. Lists the place as a candidate, and returns how often it has trapped. */
uint64_t agent_trap(const struct agent_host *host, enum agent_trap_kind kind, const void *after,
                    agent_site script);
/* `filter` sees the signal before any other handler, on the thread's own stack, and returns true to
 * keep it from them. */
void agent_filter_signal(int number, bool (*filter)(siginfo_t *info, void *context));

/* ---- A process that was running already ---- */

/* False if `tfc attach` has loaded the agent, so that it interposes nothing. */
bool agent_is_preloaded(void);
/* Opens a trace with these TFC_* settings, or closes it. No op may be reported meanwhile. */
void agent_start_recording(char *const *environment);
void agent_stop_recording(void);
/* Set between those two calls, for a hook that cannot take itself out. */
extern atomic_bool agent_rests;

/* ---- Gaps and start-up ---- */

/* Says that something goes unchecked, as "complex tensors on xpu" or "PyTorch (unknown layout)".
 * The first call for each `what` prints a warning with the remedy; the report lists them all. */
void agent_unwatched(const char *what, const char *remedy);
/* Wraps an allocation without which something goes unchecked, and says so if it has failed. */
static inline void *agent_needs(void *memory) {
  if (!memory)
    agent_unwatched("some ops or their lines (out of memory)", "give the process more memory");
  return memory;
}

/* Calls `callback` whenever the host sets or reads a signal handler with sigaction(), perhaps from
 * a signal handler. An interpreter does that early in its start-up, which is the first safe moment
 * to hook it. There is room for one callback; NULL removes it. */
void agent_on_sigaction(void (*callback)(void));

#endif
