#include "agent/trace/store.h"

#include "agent/base/recording.h"
#include "common/base/kinds.h"
#include "common/base/log.h"
#include "common/base/system.h"
#include "common/trace/values_event.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <lz4frame.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* A series moves to a new file at a sixteenth of the cap, so fewer than 32 exist at once. */
#define FILES_PER_CAP 16
#define SERIES_FILES 32
/* What a file takes on the disk at least, which also bounds how many there are. */
#define BLOCK_BYTES 4096
#define FRAME_CAPACITY (320 << 10)

/* Numbered files, of which the oldest can be given up. */
struct series {
  uint64_t oldest, newest, bytes;
  struct {
    uint64_t bytes, ops, last_step; /* the last is the step in which it was last added to */
    bool is_kept;
  } files[SERIES_FILES];
};

static struct {
  char folder[PATH_MAX];
  uint64_t journal_bytes, live_bytes, operand_bytes, watched_bytes, kept_bytes;
  uint64_t roster_length; /* about how many processes it listed, with this one */
  uint64_t kept_chunks;   /* so many more may hold ops of a step that is to be kept */
  struct series ops, steps;
  LZ4F_cctx *compressor;
} store;

static bool is_first_failure(int error) {
  if (process_totals->write_errno)
    return false;
  process_totals->write_errno = error;
  return true;
}

static bool fail(const char *path) {
  int error = errno ? errno : EIO;
  if (is_first_failure(error)) {
    bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
    log_message(LOG_WARNING, "cannot write %s: %s; %s. Checking goes on, but the trace %s", path,
                strerror(error),
                full ? "make room, lower TFC_MAX_SIZE or set TFC_DIR to another disk"
                     : "set TFC_DIR to a folder that you can write",
                store.folder[0] ? "will have gaps" : "is not saved");
  }
  return false;
}

static void make_parents(char *path) {
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(path, 0777);
    *slash = '/';
  }
}

const char *store_folder(void) {
  return store.folder[0] ? store.folder : NULL;
}

/* Passing the limit would raise SIGXFSZ, which kills the host. */
static bool within_file_limit(uint64_t size) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur)
    return true;
  errno = EFBIG;
  return false;
}

static bool append_in(const char *folder, const char *name, const void *bytes, size_t size,
                      bool sync) {
  char path[PATH_MAX];
  int fd = join_path(path, folder, name)
               ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600)
               : -1;
  if (fd < 0)
    return fail(path);
  off_t end = lseek(fd, 0, SEEK_END);
  bool written = end >= 0 && within_file_limit(end + size) && write_all(fd, bytes, size);
  if (!written) {
    fail(path);
    /* Half a frame would read as damage. */
    if (end >= 0 && ftruncate(fd, end))
      fail(path);
  } else if (sync) {
    fdatasync(fd);
  }
  return (!close(fd) || fail(path)) && written;
}

static bool append(const char *name, const void *bytes, size_t size, bool sync) {
  return append_in(store.folder, name, bytes, size, sync);
}

/* Each machine has a list of its own, since appending is not atomic over NFS. */
static void add_to_roster(const char *run_folder, const char *process_folder) {
  char roster[NAME_MAX + 2], line[NAME_MAX + 2];
  const char *name = base_name(process_folder);
  snprintf(roster, sizeof roster, ROSTER_PREFIX "%.*s", (int)(strrchr(name, '-') - name), name);
  snprintf(line, sizeof line, "%.255s\n", name);
  char path[PATH_MAX];
  struct stat status;
  if (append_in(run_folder, roster, line, strlen(line), false) &&
      join_path(path, run_folder, roster) && !stat(path, &status))
    store.roster_length = status.st_size / strlen(line);
}

uint64_t store_roster_length(void) {
  return store.roster_length;
}

void store_open(const struct launch *launch) {
  char path[PATH_MAX], host[HOST_NAME_MAX + 1];
  struct text text = TEXT_OVER(path);
  text_add(&text, launch->folder);
  make_parents(path);
  if (mkdir(path, 0700) && errno != EEXIST) {
    fail(launch->folder);
    return;
  }
  host_name(host);
  text_add(&text, "/");
  text_add_file_name(&text, launch->id);
  text_add(&text, LAUNCH_SEPARATOR);
  text_add_file_name(&text, host);
  text_addf(&text, "-%d", (int)getpid());
  /* The name is taken after an exec, or when a pid comes round again. */
  size_t stem = text.length;
  for (int attempt = 2; mkdir(path, 0700); attempt++) {
    if (errno != EEXIST || attempt > 100000) {
      fail(launch->folder);
      add_to_roster(launch->folder, path);
      return;
    }
    text.length = stem;
    text_addf(&text, ".%d", attempt);
  }
  COPY_STRING(store.folder, path);
  add_to_roster(launch->folder, path);
}

static void series_file_name(char name[32], const struct series *series, uint64_t number) {
  snprintf(name, 32, "%s%06" PRIu64 ".lz4",
           series == &store.ops ? OPS_FILE_PREFIX : STEPS_FILE_PREFIX, number);
}

static void drop_oldest(struct series *series) {
  char name[32], path[PATH_MAX];
  uint64_t number = series->oldest++;
  if (series->newest == number)
    series->newest++;
  __typeof__(*series->files) file = series->files[number % SERIES_FILES];
  series->bytes -= file.bytes;
  memset(&series->files[number % SERIES_FILES], 0, sizeof file);
  if (file.is_kept && store.kept_bytes + file.bytes <= options_get()->max_size / 4) {
    store.kept_bytes += file.bytes;
    return;
  }
  process_totals->ops_dropped += file.ops;
  series_file_name(name, series, number);
  if (join_path(path, store.folder, name))
    unlink(path);
  VLOG("trace", 1, "removed %s to stay under TFC_MAX_SIZE", name);
}

static bool make_room(uint64_t wanted) {
  uint64_t cap = options_get()->max_size;
  /* The symbols and the report come last, and grow with the journal. */
  uint64_t fixed = 2 * store.journal_bytes + cap / 16 + store.live_bytes + store.operand_bytes +
                   store.watched_bytes + store.kept_bytes;
  while (fixed + store.ops.bytes + store.steps.bytes + wanted > cap) {
    if (store.ops.bytes && store.steps.bytes <= (cap > fixed ? cap - fixed : 0) / 4 * 3)
      drop_oldest(&store.ops);
    else if (store.steps.bytes)
      drop_oldest(&store.steps);
    else
      return false;
  }
  return true;
}

static bool append_to_series(struct series *series, const void *frame, size_t size, uint32_t ops) {
  if (!make_room(size))
    return false;
  if (series->files[series->newest % SERIES_FILES].bytes >= options_get()->max_size / FILES_PER_CAP)
    series->newest++;
  char name[32];
  series_file_name(name, series, series->newest);
  if (!append(name, frame, size, false))
    return false;
  series->files[series->newest % SERIES_FILES].bytes += size;
  series->files[series->newest % SERIES_FILES].ops += ops;
  series->files[series->newest % SERIES_FILES].last_step = process_totals->steps;
  if (series == &store.ops && store.kept_chunks) {
    series->files[series->newest % SERIES_FILES].is_kept = true;
    store.kept_chunks--;
  }
  series->bytes += size;
  return true;
}

/* The step's last ops are still in the slots of the threads that ran them. */
void store_keep_step(uint64_t step) {
  enum { BUSY_THREADS = 2 };
  for (uint64_t number = store.ops.oldest; number <= store.ops.newest; number++)
    store.ops.files[number % SERIES_FILES].is_kept |=
        store.ops.files[number % SERIES_FILES].last_step >= step;
  store.kept_chunks = BUSY_THREADS;
}

static bool append_to_journal(const void *frame, size_t size, bool vital) {
  bool fits = store.journal_bytes + size <= options_get()->max_size / 4 && make_room(2 * size);
  if (!fits && !vital) {
    if (is_first_failure(EFBIG))
      log_message(LOG_WARNING,
                  "TFC_MAX_SIZE has no room for more names and source lines; raise it. "
                  "Checking goes on, but the trace will have gaps");
    return false;
  }
  if (!append(JOURNAL_FILE, frame, size, vital))
    return false;
  store.journal_bytes += size;
  return true;
}

/* Returns the size of the frame, or 0. */
static size_t compress(const struct chunk *chunk, char frame[FRAME_CAPACITY]) {
  if (!store.compressor &&
      LZ4F_isError(LZ4F_createCompressionContext(&store.compressor, LZ4F_VERSION)))
    return 0;
  struct chunk_header header = {CHUNK_MAGIC,  TRACE_VERSION, chunk->stream,
                                chunk->bytes, chunk->thread, chunk->sequence};
  /* Block checksums cover the compressed bytes, which are a third as many. */
  const LZ4F_preferences_t preferences = {
      .frameInfo = {.blockMode = LZ4F_blockIndependent,
                    .blockChecksumFlag = LZ4F_blockChecksumEnabled},
      .autoFlush = 1};
  const struct {
    const void *bytes;
    size_t size;
  } parts[] = {{&header, sizeof header}, {chunk->records, chunk->bytes}, {NULL, 0}};
  size_t size = LZ4F_compressBegin(store.compressor, frame, FRAME_CAPACITY, &preferences);
  for (size_t i = 0; i < ARRAY_LENGTH(parts) && !LZ4F_isError(size); i++) {
    char *at = frame + size;
    size_t room = FRAME_CAPACITY - size;
    size_t added = parts[i].bytes ? LZ4F_compressUpdate(store.compressor, at, room, parts[i].bytes,
                                                        parts[i].size, NULL)
                                  : LZ4F_compressEnd(store.compressor, at, room, NULL);
    size = LZ4F_isError(added) ? added : size + added;
  }
  return LZ4F_isError(size) ? 0 : size;
}

bool store_chunk(const struct chunk *chunk) {
  static char frame[FRAME_CAPACITY];
  bool stored = false;
  size_t size = store.folder[0] ? compress(chunk, frame) : 0;
  if (size && chunk->stream == STREAM_JOURNAL) {
    stored = append_to_journal(frame, size, chunk->vital);
  } else if (size) {
    struct series *series = chunk->stream == STREAM_OPS ? &store.ops : &store.steps;
    stored = append_to_series(series, frame, size, chunk->ops);
  } else if (store.folder[0]) {
    errno = ENOMEM;
    fail(store.folder);
  }
  if (!stored)
    process_totals->ops_dropped += chunk->ops;
  return stored;
}

void *store_map_live(size_t bytes) {
  enum { LEAST_SLOTS = 4 }; /* the header, the journal, the steps and one thread */
  char path[PATH_MAX];
  uint64_t size = store.live_bytes + bytes;
  if (!store.folder[0] || !join_path(path, store.folder, LIVE_FILE) ||
      (size > LEAST_SLOTS * bytes && size > options_get()->max_size / 4) || !make_room(bytes))
    return NULL;
  void *slot = MAP_FAILED;
  int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
  /* With blocks set aside now, a disk that fills later cannot turn a store into SIGBUS. */
  if (fd >= 0 && within_file_limit(size) &&
      !(errno = posix_fallocate(fd, (off_t)store.live_bytes, (off_t)bytes)))
    slot = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)store.live_bytes);
  if (slot == MAP_FAILED)
    fail(path);
  else
    store.live_bytes = size;
  if (fd >= 0)
    close(fd);
  return slot == MAP_FAILED ? NULL : slot;
}

void store_remove_live(void) {
  char path[PATH_MAX];
  if (store.folder[0] && join_path(path, store.folder, LIVE_FILE))
    unlink(path);
}

bool store_has_room_for_operand(uint64_t bytes) {
  return store.operand_bytes + bytes <= options_get()->max_size / 4;
}

bool store_has_room_for_watched(uint64_t bytes) {
  return store.watched_bytes + bytes <= options_get()->max_size / 2;
}

bool store_tensor(const char *folder, const char *name, const struct npy_file *tensor) {
  char path[PATH_MAX], file[128];
  uint64_t size = tensor->header_bytes + tensor->data_bytes;
  if (!store.folder[0] || !make_room(size) || !join_path(path, store.folder, folder))
    return false;
  mkdir(path, 0700);
  snprintf(file, sizeof file, "%s/%s", folder, name);
  if (append(file, tensor->header, tensor->header_bytes, false) &&
      append(file, tensor->data, tensor->data_bytes, false)) {
    if (strcmp(folder, WATCH_FOLDER) != 0)
      store.operand_bytes += size;
    else
      store.watched_bytes += size > BLOCK_BYTES ? size : BLOCK_BYTES;
    return true;
  }
  if (join_path(path, store.folder, file))
    unlink(path);
  return false;
}

void store_forget(void) {
  /* The compressor is abandoned, as another thread may have been using it. */
  memset(&store, 0, sizeof store);
}
