#include "agent/trace/trace.h"

#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/recording.h"
#include "common/base/log.h"
#include "common/trace/finding.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_SLOTS 8192
#define LARGEST_SLOT (64 << 10)

enum { FIRST_THREAD_SLOT = STREAM_OPS }; /* the journal's and the steps' come first */

AGENT_THREAD_LOCAL struct slot *trace_own_slot;

static struct {
  bool open, closed, has_said_lost;
  size_t slot_bytes, slot_count;
  uint64_t next_sequence, phase_ns_taken[PHASE_COUNT];
  struct live_header *header;
} trace;

/* Each on its own cache line, as its thread writes it for every op. */
static struct { _Alignas(64) struct slot slot; } slots[MAX_SLOTS];

/* The live file may be truncated, or deleted over NFS. These have what must survive that. */
static struct {
  uint32_t bytes;
  uint8_t records[LARGEST_SLOT];
} own_copies[FIRST_THREAD_SLOT];
static struct totals recent_totals;
static atomic_bool is_live_lost;
static const struct live_header *replaced_header;

static uint8_t scratch[FINDING_MAX_BYTES];
static pthread_key_t thread_exit_key;
static bool has_thread_exit_key;

/* `ops` is read when the trace closes, while the slot's thread may be adding to it. */
static uint32_t ops_in(const struct slot *slot) {
  return __atomic_load_n(&slot->ops, __ATOMIC_RELAXED);
}

static void open_chunk(struct live_slot *live, enum stream stream, uint32_t thread) {
  memcpy(live->chunk.magic, CHUNK_MAGIC, MAGIC_BYTES);
  live->chunk.version = TRACE_VERSION;
  live->chunk.stream = stream;
  live->chunk.thread = thread;
  live->chunk.sequence = trace.next_sequence++;
}

static enum stream stream_of(const struct slot *slot) {
  return slot == &slots[STREAM_JOURNAL].slot ? STREAM_JOURNAL
         : slot == &slots[STREAM_STEPS].slot ? STREAM_STEPS
                                             : STREAM_OPS;
}

/* Returns false if the slot's memory has been replaced by zeros since it was opened. */
static bool check_slot(struct slot *slot) {
  if (!memcmp(slot->live->chunk.magic, CHUNK_MAGIC, MAGIC_BYTES))
    return true;
  open_chunk(slot->live, stream_of(slot), slot->thread);
  if (!trace.has_said_lost)
    log_message(LOG_WARNING,
                "the live file was truncated or removed. Checking goes on, but some ops "
                "are lost, and a kill would lose more");
  trace.has_said_lost = true;
  is_live_lost = true;
  return false;
}

static void write_out(struct slot *slot) {
  const struct chunk_header *header = &slot->live->chunk;
  enum stream stream = stream_of(slot);
  bool is_of_ops = stream == STREAM_OPS;
  uint32_t bytes = is_of_ops ? atomic_load_explicit(&header->bytes, memory_order_acquire)
                             : own_copies[stream].bytes;
  if (trace.closed)
    return;
  if (!check_slot(slot) && is_of_ops)
    process_totals->ops_dropped += ops_in(slot);
  else if (bytes)
    store_chunk(&(struct chunk){stream, header->thread, header->sequence,
                                is_of_ops ? slot->live->records : own_copies[stream].records, bytes,
                                ops_in(slot), false});
  totals_copy(&recent_totals, process_totals);
}

/* If a kill comes between the write and the reset, the chunk is in a file and in its slot too.
 * The reader knows it by its sequence number. */
static void turn(struct slot *slot) {
  write_out(slot);
  atomic_store(&slot->live->chunk.bytes, 0);
  slot->live->chunk.sequence = trace.next_sequence++;
  if (stream_of(slot) != STREAM_OPS)
    own_copies[stream_of(slot)].bytes = 0;
  slot->ops = 0;
  slot->last_op = slot->last_step = slot->last_ns = 0;
}

void trace_turn_slot(struct slot *slot) {
  lock_take(LOCK_TRACE);
  turn(slot);
  lock_drop(LOCK_TRACE);
}

/* Returns false, changing nothing, if there is no memory. */
static bool map_slot(struct slot *slot, enum stream stream) {
  struct live_slot *live =
      trace.header && !trace.closed && !is_live_lost ? store_map_live(trace.slot_bytes) : NULL;
  if (!live)
    live = mmap(NULL, trace.slot_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (live == MAP_FAILED)
    return false;
  open_chunk(live, stream, slot->thread);
  if (stream != STREAM_OPS)
    own_copies[stream].bytes = 0;
  *slot = (struct slot){.live = live,
                        .capacity = trace.slot_bytes - sizeof *live,
                        .thread = slot->thread,
                        .taken = slot->taken};
  return true;
}

static struct slot *add_slot(enum stream stream) {
  if (trace.slot_count == MAX_SLOTS)
    return NULL;
  struct slot *slot = &slots[trace.slot_count].slot;
  *slot = (struct slot){0};
  if (!map_slot(slot, stream))
    return NULL;
  trace.slot_count++;
  return slot;
}

static void release_slot(void *unused) {
  (void)unused;
  if (!trace_own_slot)
    return;
  lock_take(LOCK_TRACE);
  turn(trace_own_slot);
  trace_own_slot->live->in_flight.name = 0;
  trace_own_slot->taken = false;
  trace_own_slot = NULL;
  lock_drop(LOCK_TRACE);
}

struct slot *trace_take_slot(void) {
  lock_take(LOCK_TRACE);
  struct slot *slot = NULL;
  for (size_t i = FIRST_THREAD_SLOT; i < trace.slot_count && !slot; i++)
    if (!slots[i].slot.taken)
      slot = &slots[i].slot;
  if (!slot && trace.slot_count >= FIRST_THREAD_SLOT)
    slot = add_slot(STREAM_OPS);
  if (slot) {
    slot->taken = true;
    slot->live->chunk.thread = slot->thread = (uint32_t)syscall(SYS_gettid);
    if (has_thread_exit_key)
      pthread_setspecific(thread_exit_key, slot);
  }
  trace_own_slot = slot;
  lock_drop(LOCK_TRACE);
  return slot;
}

void trace_take_phase_times(uint64_t phase_ns[PHASE_COUNT]) {
  lock_take(LOCK_TRACE);
  for (int phase = 0; phase < PHASE_COUNT; phase++) {
    uint64_t total = 0;
    for (size_t i = FIRST_THREAD_SLOT; i < trace.slot_count; i++)
      total += atomic_load_explicit(&slots[i].slot.phase_ns[phase], memory_order_relaxed);
    phase_ns[phase] = total - trace.phase_ns_taken[phase];
    trace.phase_ns_taken[phase] = total;
  }
  lock_drop(LOCK_TRACE);
}

static size_t encode(enum record_kind kind, record_codec *codec, void *record) {
  struct wire wire = wire_writer(scratch, sizeof scratch);
  return record_write(&wire, kind, codec, record) ? (size_t)(wire.at - scratch) : 0;
}

static bool store_scratch(enum stream stream, size_t size, bool vital) {
  return size &&
         store_chunk(&(struct chunk){stream, 0, trace.next_sequence++, scratch, size, 0, vital});
}

/* Returns false if the record in `scratch` does not fit. */
static bool put_in_slot(enum stream stream, size_t size) {
  struct slot *slot = &slots[stream].slot;
  uint32_t used = own_copies[stream].bytes;
  if (used + size > slot->capacity)
    return false;
  memcpy(own_copies[stream].records + used, scratch, size);
  memcpy(slot->live->records + used, scratch, size);
  slot->live->chunk.bytes = own_copies[stream].bytes = used + size;
  totals_copy(&recent_totals, process_totals);
  return true;
}

static void add_record(enum stream stream, enum record_kind kind, record_codec *codec,
                       void *record) {
  lock_take(LOCK_TRACE);
  size_t size = trace.open && !trace.closed ? encode(kind, codec, record) : 0;
  struct slot *slot = &slots[stream].slot;
  if ((size_t)stream >= trace.slot_count || size > slot->capacity) {
    store_scratch(stream, size, false);
  } else if (size && !put_in_slot(stream, size)) {
    turn(slot);
    put_in_slot(stream, size);
  }
  lock_drop(LOCK_TRACE);
}

static bool add_vital(enum record_kind kind, record_codec *codec, void *record) {
  totals_copy(&recent_totals, process_totals);
  return store_scratch(STREAM_JOURNAL, encode(kind, codec, record), true);
}

static bool add_vital_or_keep(enum record_kind kind, record_codec *codec, void *record) {
  lock_take(LOCK_TRACE);
  bool stored = add_vital(kind, codec, record);
  /* On a full disk the slot still has its blocks. */
  bool has_slot = trace.header && trace.slot_count > 0 && !trace.closed;
  size_t size = !stored && has_slot ? encode(kind, codec, record) : 0;
  if (size)
    put_in_slot(STREAM_JOURNAL, size);
  lock_drop(LOCK_TRACE);
  return stored;
}

static bool add_to_journal(enum record_kind kind, record_codec *codec, void *record,
                           bool is_vital) {
  if (is_vital)
    return add_vital_or_keep(kind, codec, record);
  add_record(STREAM_JOURNAL, kind, codec, record);
  return true;
}

void trace_add_step(struct step_record *record) {
  add_record(STREAM_STEPS, RECORD_STEP, wire_step, record);
}

static size_t choose_slot_bytes(void) {
  size_t bytes = LARGEST_SLOT, page = sysconf(_SC_PAGESIZE);
  while (bytes > page && bytes > options_get()->max_size / 32)
    bytes /= 2;
  return bytes;
}

void trace_open(struct process_record *process) {
  lock_take(LOCK_TRACE);
  if (!has_thread_exit_key)
    has_thread_exit_key = !pthread_key_create(&thread_exit_key, release_slot);
  trace_clock_start();
  process->start_ns = clock_ns(CLOCK_REALTIME);
  store_open(&recording.launch);
  add_vital(RECORD_PROCESS, wire_process, process);
  trace.slot_bytes = choose_slot_bytes();
  trace.header = store_map_live(trace.slot_bytes);
  if (trace.header) {
    trace.header->version = TRACE_VERSION;
    trace.header->slot_bytes = trace.slot_bytes;
    totals_copy(&trace.header->totals, process_totals);
    memcpy(trace.header->magic, LIVE_MAGIC, MAGIC_BYTES);
    process_totals = &trace.header->totals;
  }
  for (size_t i = 0; i < trace.slot_count; i++) /* those of a retired trace */
    map_slot(&slots[i].slot, i < FIRST_THREAD_SLOT ? (enum stream)i : STREAM_OPS);
  if (!trace.slot_count && add_slot(STREAM_JOURNAL))
    add_slot(STREAM_STEPS);
  trace.open = true;
  journal_open(add_to_journal);
  lock_drop(LOCK_TRACE);
}

struct live_header *trace_live_header(void) {
  return trace.header;
}

/* Writes what the slots hold, and an END record. */
static void close_trace(void) {
  if (!lock_take_within(LOCK_TRACE, 5))
    return;
  if (trace.open && !trace.closed) {
    /* Counted first: other threads may add ops meanwhile, and those must not look lost. */
    uint64_t traced = process_totals->ops_traced, dropped = process_totals->ops_dropped;
    for (size_t i = 0; i < trace.slot_count; i++)
      write_out(&slots[i].slot);
    struct totals end = {0};
    totals_copy(&end, process_totals);
    end.ops_traced = traced;
    /* After a failed write the live file may hold the only copy of the last records. */
    if (process_totals->write_errno && trace.header)
      process_totals->ops_dropped = end.ops_dropped = dropped;
    if (add_vital(RECORD_END, wire_totals, &end) && !process_totals->write_errno)
      store_remove_live();
    trace.closed = true;
  }
  lock_drop(LOCK_TRACE);
}

/* A thread may still be in an op of the old trace, so the addresses stay valid. */
static void detach_from_file(void *mapping) {
  (void)mmap(mapping, trace.slot_bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

static bool holds(const void *mapping, const void *address) {
  return mapping && (uintptr_t)address - (uintptr_t)mapping < trace.slot_bytes;
}

/* Op ids must not repeat, and each thread knows the last that it wrote. */
static void replace_header(void) {
  uint64_t last_op = recording.inherited_ops + recent_totals.ops_seen;
  for (size_t i = FIRST_THREAD_SLOT; i < trace.slot_count; i++)
    last_op = slots[i].slot.last_op > last_op ? slots[i].slot.last_op : last_op;
  struct live_header *header =
      mmap(NULL, trace.slot_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (header == MAP_FAILED) {
    detach_from_file(trace.header);
    return;
  }
  totals_copy(&header->totals, &recent_totals);
  header->totals.ops_traced += last_op - recording.inherited_ops - recent_totals.ops_seen;
  header->totals.ops_seen = last_op - recording.inherited_ops + 1;
  (void)mremap(header, trace.slot_bytes, trace.slot_bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
               trace.header);
}

bool trace_survive_fault(const void *address) {
  static atomic_bool is_replacing;
  if (holds(trace.header, address)) {
    /* Several threads fault at once. The others try again, and find the new memory. */
    if (!atomic_exchange(&is_replacing, true)) {
      if (replaced_header != trace.header)
        replace_header();
      replaced_header = trace.header;
      is_replacing = false;
    }
    is_live_lost = true;
    return true;
  }
  for (size_t i = 0; i < trace.slot_count; i++) {
    if (holds(slots[i].slot.live, address)) {
      detach_from_file(slots[i].slot.live);
      is_live_lost = true;
      return true;
    }
  }
  return false;
}

/* Lets trace_open start another trace. Threads keep their slots. */
static void retire(void) {
  lock_take(LOCK_TRACE);
  store_forget();

  for (size_t i = 0; i < trace.slot_count; i++)
    detach_from_file(slots[i].slot.live);
  if (trace.header)
    detach_from_file(trace.header);
  trace = (__typeof__(trace)){.slot_count = trace.slot_count};
  lock_drop(LOCK_TRACE);
}

/* In a forked child: lets go of the parent's trace. */
static void forget(void) {
  store_forget();
  for (size_t i = 0; i < trace.slot_count; i++)
    munmap(slots[i].slot.live, trace.slot_bytes);
  if (trace.header)
    munmap(trace.header, trace.slot_bytes);
  memset(&trace, 0, sizeof trace);
  trace_own_slot = NULL;
}

static void reset(enum reset_cause cause) {
  is_live_lost = false;
  replaced_header = NULL;
  if (cause == RESET_BY_FORK)
    forget();
  else
    retire();
}

AGENT_PART(PART_TRACE, .reset = reset, .end = close_trace);
