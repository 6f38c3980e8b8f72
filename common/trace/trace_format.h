/* The layout of a run folder. docs/trace-format.md is the specification. */
#ifndef COMMON_TRACE_TRACE_FORMAT_H
#define COMMON_TRACE_TRACE_FORMAT_H

#include <stdatomic.h>
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The trace is written straight from memory, and is little-endian."
#endif

#define TRACE_VERSION 4
#define CHUNK_MAGIC "TFCT"
#define LIVE_MAGIC "TFCL"
#define MAGIC_BYTES 4

#define DEFAULT_RUNS_FOLDER "tfc-runs"
/* A process's folder is LAUNCH@HOST-PID. */
#define LAUNCH_SEPARATOR "@"
/* Beside those, .LAUNCH@HOST lists their names, so that a missing one is noticed. */
#define ROSTER_PREFIX "."
/* Since version 4: a roster's line that counts the folders which were pruned, and an empty file in
 * a folder whose ops were. */
#define ROSTER_PRUNED "/pruned "
#define OPS_PRUNED_FILE "ops.pruned"
#define REPORT_FILE "report.json.lz4"
#define JOURNAL_FILE "journal.lz4"
#define SYMBOLS_FILE "symbols.lz4"
#define LIVE_FILE "live"
#define OPS_FILE_PREFIX "ops-"
#define STEPS_FILE_PREFIX "steps-"

/* The verbs by which the agent runs the tfc command. They hold the format's version, so that a
 * command from another release refuses them. */
#define HELPER_RESOLVE_VERB "agent-resolve-4"
#define HELPER_FINISH_VERB "agent-finish-4"
#define HELPER_PRUNE_VERB "agent-prune-4"

/* No chunk is larger once decompressed. */
#define CHUNK_MAX_BYTES (1 << 20)

enum stream { STREAM_JOURNAL, STREAM_STEPS, STREAM_OPS, STREAM_SYMBOLS };

/* Starts the content of each LZ4 frame. Records follow. */
struct chunk_header {
  char magic[MAGIC_BYTES];
  uint16_t version;
  uint16_t stream;
  _Atomic uint32_t bytes; /* of whole records: a writer raises it after each one */
  uint32_t thread;
  uint64_t sequence; /* unique among the chunks of a process */
};

/* Records of the journal, steps and symbols streams: a kind byte, a 32-bit length, the fields. */
enum record_kind {
  RECORD_PROCESS = 1,
  RECORD_NAME,
  RECORD_SITE,
  RECORD_HOOK,
  RECORD_UNWATCHED,
  RECORD_FINDING,
  RECORD_ORIGIN,
  RECORD_TALLY,
  RECORD_END,
  RECORD_STEP,
  RECORD_SYMBOL,
  RECORD_DEVICE_TOTAL,
  RECORD_SHORTAGE,
  RECORD_CANDIDATE,
  RECORD_CANDIDATE_TALLY,
  RECORD_FAILED_CHECK,
  /* Since version 3. */
  RECORD_RANK,
  RECORD_OUTCOME,
  RECORD_EXCEPTION,
  /* Since version 4. */
  RECORD_WARNING,
  RECORD_WARNING_NOTE,
};
#define RECORD_HEADER_BYTES 5

/* Events of the ops stream: a kind byte, then the fields. An op's phase is added to its kind. */
enum event_kind {
  EVENT_OP = 0,
  EVENT_SCOPE_BEGIN = 4,
  EVENT_SCOPE_END,
  EVENT_ALLOCATE,
  EVENT_FREE,
  EVENT_DEVICE_CALL,
  EVENT_DEVICE_TIME,
  EVENT_VERDICT,
  /* Since version 2. This kind and all later ones give their size first, so a reader can skip them.
   */
  EVENT_VALUES,
  /* Since version 3. The first three belong to the op that follows them in the chunk. */
  EVENT_SCALARS,
  EVENT_COLLECTIVE,
  EVENT_REGION,
  EVENT_SAMPLES,
  /* Since version 4. It belongs to the op that follows. */
  EVENT_NODE,
};
#define EVENT_MAX_SCALARS 8
#define EVENT_MAX_SAMPLES 10
#define EVENT_MAX_SIZED_BYTES 127

#define DEVICE_MAX_TOTALS 32768

/* A traced tensor starts with a byte: its dtype, plus this if a device follows. */
#define TRACED_HAS_DEVICE 0x40
/* An output has a byte of health: enum knowledge, enum value_class shifted left, and flags. */
#define TRACED_KNOWLEDGE_MASK 3
#define TRACED_CLASSES_SHIFT 2
#define TRACED_CLASSES_MASK 7
#define TRACED_ALIAS 0x20
#define TRACED_STATE 0x40

enum ending { ENDING_NONE, ENDING_EXIT, ENDING_EXEC, ENDING_STOP, ENDING_CRASH };

/* Kept current in the live file, and copied into the END record. It is read as an array too. */
struct totals {
  _Atomic uint64_t ops_seen;
  _Atomic uint64_t ops_traced;  /* those in the TFC_STEPS window */
  _Atomic uint64_t ops_dropped; /* traced, then given up for TFC_MAX_SIZE or a failed write */
  _Atomic uint64_t steps;
  _Atomic uint64_t findings;
  _Atomic uint64_t write_errno; /* of the first write that failed */
  _Atomic uint64_t ending;      /* enum ending */
  _Atomic uint64_t signal;      /* for ENDING_CRASH */
};

#define LIVE_COLLECTIVES 24

/* A collective that the process has entered. Times count from the process's start. */
struct live_collective {
  _Atomic uint64_t sequence; /* from 1 in its group; 0 while the rest is being written */
  _Atomic uint64_t entered_ns, elements;
  _Atomic uint32_t group, kind, name, site;
};

/* Since version 4, this follows the header. It tells a job that hangs from one that works. */
struct live_activity {
  _Atomic uint64_t alive_ns;         /* in a job of several ranks: when it last existed */
  _Atomic uint64_t longest_gap_ns;   /* between two collectives, once it has warmed up */
  _Atomic uint64_t collective_count; /* the newest is at this less 1, modulo LIVE_COLLECTIVES */
  struct live_collective collectives[LIVE_COLLECTIVES];
};

/* The live file holds chunks that are still being filled. It is a shared mapping, so they
 * outlast kill -9. Slots start at multiples of `slot_bytes`, after a first that holds this. */
struct live_header {
  char magic[MAGIC_BYTES];
  uint32_t version;
  uint64_t slot_bytes;
  /* `tfc profile --record` stores how many steps it wants. At the next step's start the agent says
   * which step that is, and then stores 0. */
  _Atomic uint64_t steps_wanted, first_step_granted;
  uint64_t unused[4];
  struct totals totals;
};

struct live_slot {
  /* The op that the slot's thread has begun and not ended. `name` is 0 if there is none. */
  struct {
    _Atomic uint32_t name, site;
    _Atomic uint64_t step;
  } in_flight;
  struct chunk_header chunk;
  uint8_t records[];
};

_Static_assert(sizeof(struct chunk_header) == 24, "the format is fixed");
_Static_assert(sizeof(struct live_header) == 128, "the format is fixed");
_Static_assert(sizeof(struct live_slot) == 40, "the format is fixed");

#endif
