#include "agent/base/names.h"

#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "common/base/memo.h"
#include "common/base/text.h"
#include "symbolize/capture.h"

#include <stdlib.h>
#include <string.h>

#define MAX_IDS (MEMO_CAPACITY / 2)
#define MAX_TABLE_BYTES (32 << 20)
/* Past these, sites and labels get coarser, so that ops and lines always have room. */
#define MAX_WHOLE_SITES (MAX_IDS / 2)
#define MAX_WHOLE_SITE_BYTES (16 << 20)
#define MAX_SITE_KEYS (MEMO_CAPACITY / 2)
#define MAX_EXACT_LABELS 8192
#define MAX_LABELS (2 * MAX_EXACT_LABELS)
#define MAX_LABEL_BYTES 256

_Static_assert(AGENT_MAX_FRAMES == SITE_MAX_FRAMES, "a site fits its record");

struct site {
  const void *return_address; /* of the first frame, if it is native */
  uint32_t count;
  struct site_frame frames[];
};

/* An entry is complete before its id is published, so readers and forked children need no lock. */
static const char *_Atomic names[MAX_IDS];
static const struct site *_Atomic sites[MAX_IDS];
static uint32_t name_count, site_count;
static uint32_t names_written, sites_written; /* to the journal */
static atomic_bool has_unwritten;
static size_t table_bytes;
static atomic_bool overflowed;
static struct memo name_ids, site_ids;
static struct memo site_keys[2]; /* before and after sites are cut short */
static uint32_t site_key_count;
static _Atomic uint32_t label_count;
atomic_bool agent_sites_are_short;

static void *allocate(size_t bytes, uint32_t ids_in_use) {
  bool has_room = ids_in_use + 1 < MAX_IDS && table_bytes + bytes <= MAX_TABLE_BYTES;
  void *memory = has_room ? malloc(bytes) : NULL;
  table_bytes += memory ? bytes : 0;
  if (!memory)
    overflowed = true;
  return memory;
}

static void write_name(agent_name id) {
  if (names[id])
    journal_add(RECORD_NAME, wire_name, &(struct name_record){id, names[id]});
}

static void write_site(agent_site id) {
  const struct site *site = sites[id];
  struct site_record record = {.id = id, .count = site->count};
  memcpy(record.frames, site->frames, site->count * sizeof *site->frames);
  journal_add(RECORD_SITE, wire_site, &record);
}

/* A write may reach the disk, so under LOCK_BLAME it is left for names_catch_up. */
static void write_new(void) {
  has_unwritten = lock_is_held(LOCK_BLAME);
  if (lock_is_held(LOCK_BLAME))
    return;
  while (names_written < name_count)
    write_name(++names_written);
  while (sites_written < site_count)
    write_site(++sites_written);
}

static bool define_name(agent_name id, const char *text) {
  size_t size = strnlen(text, WIRE_MAX_STRING) + 1;
  char *copy = allocate(size, id - 1);
  if (!copy)
    return false;
  copy_string(copy, size, text);
  names[id] = copy;
  return true;
}

static agent_name intern_name(const char *text) {
  if (!text || !*text)
    return 0;
  uint64_t key = hash_bytes(text, strlen(text));
  agent_name id = memo_find(&name_ids, key);
  if (!id && define_name(name_count + 1, text)) {
    id = ++name_count;
    write_new();
    memo_put(&name_ids, key, id);
  }
  return id;
}

agent_name agent_name_of(const char *text) {
  if (!text || !*text)
    return 0;
  agent_name id = memo_find(&name_ids, hash_bytes(text, strlen(text)));
  if (id)
    return id;
  lock_take(LOCK_NAMES);
  id = intern_name(text);
  lock_drop(LOCK_NAMES);
  return id;
}

/* "step 17" becomes "step #". */
static void add_without_numbers(struct text *text, const char *label) {
  for (size_t length; *label; label += length) {
    length = strspn(label, "0123456789");
    text_addf(text, "%c", length ? '#' : *label);
    length += !length;
  }
}

agent_name agent_label_of(const char *label) {
  char buffer[MAX_LABEL_BYTES];
  if (!label || !*label)
    return 0;
  agent_name id = memo_find(&name_ids, hash_bytes(label, strlen(label)));
  if (id)
    return id;
  struct text text = TEXT_OVER(buffer);
  if (label_count < MAX_EXACT_LABELS)
    text_add(&text, label);
  else
    add_without_numbers(&text, label);
  if ((id = memo_find(&name_ids, hash_bytes(buffer, text.length))))
    return id;
  label_count += label_count < MAX_LABELS;
  return agent_name_of(label_count < MAX_LABELS ? buffer : "(one of many)");
}

agent_name agent_name_reserve(void) {
  lock_take(LOCK_NAMES);
  agent_name id = name_count + 1 < MAX_IDS ? ++name_count : 0;
  lock_drop(LOCK_NAMES);
  return id;
}

void agent_name_resolve(agent_name reserved, const char *text) {
  lock_take(LOCK_NAMES);
  if (reserved && reserved <= name_count && text && strcmp(agent_text_of(reserved), text) != 0 &&
      define_name(reserved, text))
    write_name(reserved);
  lock_drop(LOCK_NAMES);
}

const char *agent_text_of(agent_name name) {
  const char *text = name < MAX_IDS ? names[name] : NULL;
  return text ? text : "";
}

static void set_module(size_t index, const struct module_address *place, void *frames) {
  struct site_frame *frame = (struct site_frame *)frames + index;
  frame->container = intern_name(place->path);
  frame->label = intern_name(place->build_id);
  frame->position = place->offset;
  if (place->is_system)
    frame->role = FRAME_SYSTEM;
}

/* Keeps the user's innermost frames in reach when a stack is too deep. */
static size_t frames_to_skip(const struct agent_frame *frames, size_t count) {
  size_t user = 0, keep_inside = AGENT_MAX_FRAMES * 3 / 4;
  while (user < count && frames[user].role != FRAME_USER)
    user++;
  return user < count && user > keep_inside ? user - keep_inside : 0;
}

static void convert_frames(const struct agent_frame *frames, size_t count,
                           struct site_record *record) {
  enum { INNERMOST_KEPT = 24 };
  const void *addresses[AGENT_MAX_FRAMES];
  size_t skipped = count > AGENT_MAX_FRAMES ? frames_to_skip(frames, count) : 0;
  bool any_native = false;
  size_t kept = count - skipped < AGENT_MAX_FRAMES ? count - skipped : AGENT_MAX_FRAMES;
  record->count = kept;
  for (size_t i = 0; i < kept; i++) {
    const struct agent_frame *frame = &frames[i < INNERMOST_KEPT ? i : i + skipped];
    struct site_frame *converted = &record->frames[i];
    *converted = (struct site_frame){frame->line,
                                     intern_name(frame->file),
                                     intern_name(frame->function),
                                     intern_name(frame->text),
                                     frame->role,
                                     frame->return_address != NULL,
                                     frame->guessed};
    /* A return address may be on the line after the call. */
    addresses[i] = converted->native ? (const char *)frame->return_address - 1 : NULL;
    any_native |= converted->native;
  }
  if (any_native)
    capture_modules(addresses, record->count, set_module, record->frames);
}

static agent_site intern_site(const struct agent_frame *frames, size_t count) {
  struct site_record record;
  for (size_t i = 0; agent_sites_are_short && i < count; i++)
    count = frames[i].role == FRAME_USER ? i + 1 : count;
  convert_frames(frames, count, &record);
  /* Hooks reach one stack by many keys, such as one for each graph node. */
  uint64_t content = 0x73697465;
  for (const struct site_frame *f = record.frames; f < record.frames + record.count; f++) {
    content = hash_combine(content, (uint64_t)f->container << 32 | f->label);
    content = hash_combine(content, f->position << 3 | f->role << 1 | f->guessed);
  }
  agent_site id = memo_find(&site_ids, content);
  size_t frame_bytes = record.count * sizeof *record.frames;
  struct site *site = id ? NULL : allocate(sizeof *site + frame_bytes, site_count);
  if (site) {
    site->return_address = frames[0].return_address;
    site->count = record.count;
    memcpy(site->frames, record.frames, frame_bytes);
    sites[site_count + 1] = site;
    id = ++site_count;
    write_new();
    memo_put(&site_ids, content, id);
  }
  return id;
}

agent_site agent_site_find(uint64_t key) {
  return memo_find(&site_keys[atomic_load_explicit(&agent_sites_are_short, memory_order_relaxed)],
                   key);
}

agent_site agent_site_add(uint64_t key, const struct agent_frame *frames, size_t count) {
  if (!count)
    return 0;
  lock_take(LOCK_NAMES);
  agent_site id = intern_site(frames, count);
  if (id)
    memo_put(&site_keys[agent_sites_are_short], key, id);
  if (++site_key_count > MAX_SITE_KEYS || site_count > MAX_WHOLE_SITES ||
      table_bytes > MAX_WHOLE_SITE_BYTES)
    agent_sites_are_short = true;
  lock_drop(LOCK_NAMES);
  return id;
}

agent_site agent_site_of_address(const void *return_address) {
  agent_site id = agent_site_find((uintptr_t)return_address);
  if (id || !return_address)
    return id;
  struct agent_frame frame = {.return_address = return_address, .role = FRAME_USER};
  return agent_site_add((uintptr_t)return_address, &frame, 1);
}

static const struct site *site_at(agent_site id) {
  return id < MAX_IDS ? sites[id] : NULL;
}

agent_site agent_site_add_inside(uint64_t key, const struct agent_frame *frames, size_t count,
                                 agent_site caller) {
  struct agent_frame all[2 * AGENT_MAX_FRAMES];
  const struct site *outer = site_at(caller);
  count = count < AGENT_MAX_FRAMES ? count : AGENT_MAX_FRAMES;
  memcpy(all, frames, count * sizeof *frames);
  for (uint32_t i = 0; outer && i < outer->count; i++) {
    const struct site_frame *frame = &outer->frames[i];
    if (!frame->native)
      all[count++] = (struct agent_frame){.file = agent_text_of(frame->container),
                                          .function = agent_text_of(frame->label),
                                          .line = (uint32_t)frame->position,
                                          .role = frame->role,
                                          .guessed = frame->guessed,
                                          .text = agent_text_of(frame->text)};
  }
  return agent_site_add(key, all, count);
}

agent_site site_with_callers(agent_site site) {
  const void *addresses[AGENT_MAX_FRAMES];
  const void *first = site_at(site) ? site_at(site)->return_address : NULL;
  size_t count = first ? capture_stack(addresses, AGENT_MAX_FRAMES) : 0, start = 0;
  while (start < count && addresses[start] != first)
    start++;
  if (start == count)
    return site;
  uint64_t key = hash_bytes(addresses + start, (count - start) * sizeof *addresses);
  agent_site id = agent_site_find(key);
  if (!id) {
    struct agent_frame frames[AGENT_MAX_FRAMES];
    for (size_t i = start; i < count; i++)
      frames[i] = (struct agent_frame){.return_address = addresses[i], .role = FRAME_USER};
    id = agent_site_add(key, frames + start, count - start);
  }
  return id ? id : site;
}

void sites_prepare_to_unwind(void) {
  if (!capture_prepare())
    agent_unwatched("the callers of native code", capture_remedy());
}

agent_site agent_site_of_stack(const void *return_address) {
  agent_site site = agent_site_of_address(return_address);
  if (!capture_prepare())
    return site;
  guest_enter();
  site = site_with_callers(site);
  guest_leave();
  return site;
}

static struct frame expand(const struct site_frame *frame) {
  return site_frame_expand(frame, agent_text_of(frame->container), agent_text_of(frame->label),
                           agent_text_of(frame->text));
}

void site_stack(agent_site id, struct stack *stack) {
  const struct site *site = site_at(id);
  stack->count = site ? site->count : 0;
  for (uint32_t i = 0; i < stack->count; i++)
    stack->frames[i] = expand(&site->frames[i]);
}

struct frame site_source(agent_site id) {
  const struct site *site = site_at(id);
  if (!site)
    return (struct frame){0};
  for (uint32_t i = 0; i < site->count; i++)
    if (site->frames[i].role == FRAME_USER)
      return expand(&site->frames[i]);
  return expand(site->frames);
}

struct frame site_source_beside(agent_site id, agent_site other) {
  struct frame source = site_source(id), near = site_source(other);
  const struct site *site = frame_same_place(&source, &near) ? site_at(id) : NULL;
  for (uint32_t i = 0; site && i < site->count && site->frames[i].role != FRAME_USER; i++)
    if (site->frames[i].role == FRAME_LIBRARY && !site->frames[i].native)
      return expand(&site->frames[i]);
  return source;
}

void names_catch_up(void) {
  if (!atomic_load_explicit(&has_unwritten, memory_order_relaxed))
    return;
  lock_take(LOCK_NAMES);
  write_new();
  lock_drop(LOCK_NAMES);
}

void names_write_all(void) {
  names_written = sites_written = 0;
  write_new();
}

static void end(void) {
  if (agent_sites_are_short)
    agent_unwatched("the callers of later ops",
                    "the program has very many call stacks, so each op has only its own line");
  if (overflowed)
    agent_unwatched("the names and lines of some ops", "the program generates code without end");
}

AGENT_PART(PART_EVENTS, .end = end);
