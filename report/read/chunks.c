#include "report/read/chunks.h"

#include "common/base/system.h"
#include "report/base/memory.h"

#include <errno.h>
#include <lz4frame.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FRAME_MAX_BYTES (CHUNK_MAX_BYTES + (64 << 10))
#define WINDOW_BYTES (4 * FRAME_MAX_BYTES)
/* After this much damage the rest of a file is given up, so that a huge one is soon passed over. */
#define MOST_DAMAGE_BYTES (64 << 20)
#define LIVE_MAX_BYTES (600 << 20)

static const uint8_t frame_magic[] = {0x04, 0x22, 0x4d, 0x18};

enum frame_result { FRAME_GOOD, FRAME_CUT, FRAME_BAD };

struct reader {
  LZ4F_dctx *context;
  uint8_t window[WINDOW_BYTES];
  struct chunk_header header; /* a frame is decompressed over both of these */
  uint8_t records[CHUNK_MAX_BYTES];
};

static enum frame_result decompress(struct reader *reader, const uint8_t *frame, size_t *size) {
  enum { CHECKSUM_FLAGS = 0x14 }; /* of blocks, or of the content */
  if (*size <= sizeof frame_magic)
    return memcmp(frame, frame_magic, *size) ? FRAME_BAD : FRAME_CUT;
  if (memcmp(frame, frame_magic, sizeof frame_magic) != 0 ||
      !(frame[sizeof frame_magic] & CHECKSUM_FLAGS))
    return FRAME_BAD;
  size_t content = CHUNK_MAX_BYTES;
  uint8_t *out = (uint8_t *)reader + offsetof(struct reader, header);
  LZ4F_resetDecompressionContext(reader->context);
  size_t wanted = LZ4F_decompress(reader->context, out, &content, frame, size, NULL);
  if (wanted)
    return LZ4F_isError(wanted) || content == CHUNK_MAX_BYTES ? FRAME_BAD : FRAME_CUT;
  if (content < sizeof reader->header ||
      memcmp(reader->header.magic, CHUNK_MAGIC, MAGIC_BYTES) != 0)
    return FRAME_BAD;
  return reader->header.version > TRACE_VERSION ||
                 reader->header.bytes == content - sizeof reader->header
             ? FRAME_GOOD
             : FRAME_BAD;
}

/* Returns how many bytes it has dealt with. */
static size_t take_frame(struct reader *reader, const uint8_t *at, size_t available,
                         uint64_t offset, struct file_damage *damage, chunk_visitor *visit,
                         void *context) {
  size_t size = available < FRAME_MAX_BYTES ? available : FRAME_MAX_BYTES;
  enum frame_result result = decompress(reader, at, &size);
  if (result == FRAME_GOOD) {
    damage->only_cut = false;
    if (reader->header.version > TRACE_VERSION)
      damage->newer_version = reader->header.version;
    else
      visit(&reader->header, reader->records, (struct frame_place){offset, size}, context);
    return size;
  }
  const uint8_t *next = memmem(at + 1, available - 1, frame_magic, sizeof frame_magic);
  /* A full window may end in the first bytes of a magic number. */
  size = next ? (size_t)(next - at)
              : available - (available >= FRAME_MAX_BYTES ? sizeof frame_magic : 0);
  if (!damage->bytes) {
    damage->offset = offset;
    damage->only_cut = result == FRAME_CUT;
  }
  damage->bytes += size;
  return size;
}

struct file_damage chunks_read_file(const char *path, chunk_visitor *visit, void *context) {
  return chunks_read_part(path, (struct frame_place){0, UINT64_MAX}, visit, context);
}

struct file_damage chunks_read_part(const char *path, struct frame_place part, chunk_visitor *visit,
                                    void *context) {
  static struct reader reader;
  struct file_damage damage = {0};
  if (!reader.context &&
      LZ4F_isError(LZ4F_createDecompressionContext(&reader.context, LZ4F_VERSION)))
    return (struct file_damage){.error = ENOMEM};
  int fd = open_regular_file(path);
  if (fd < 0)
    return (struct file_damage){.error = errno};
  uint64_t offset = part.offset;
  size_t held = 0;
  for (bool at_end = lseek(fd, (off_t)offset, SEEK_SET) < 0; !at_end;) {
    size_t room = WINDOW_BYTES - held;
    ssize_t got = read_all(fd, reader.window + held, room < part.size ? room : part.size);
    part.size -= got > 0 ? got : 0;
    damage.error = got < 0 ? errno : 0;
    held += got > 0 ? got : 0;
    at_end = held < WINDOW_BYTES;
    size_t used = 0;
    while (held - used >= (at_end ? 1 : FRAME_MAX_BYTES))
      used += take_frame(&reader, reader.window + used, held - used, offset + used, &damage, visit,
                         context);
    memmove(reader.window, reader.window + used, held - used);
    held -= used;
    offset += used;
    if (damage.bytes > MOST_DAMAGE_BYTES) {
      damage.bytes += lseek(fd, 0, SEEK_END) - offset;
      break;
    }
  }
  close(fd);
  return damage;
}

struct live_file live_read(const char *path) {
  struct live_file live = {0};
  struct stat status;
  int fd = open_regular_file(path);
  if (fd < 0)
    return live;
  size_t size = !fstat(fd, &status) && status.st_size <= LIVE_MAX_BYTES ? status.st_size : 0;
  live.bytes = allocate(size);
  ssize_t got = read_all(fd, live.bytes, size);
  live.size = got > 0 ? got : 0;
  close(fd);
  const struct live_header *header = (const struct live_header *)live.bytes;
  if (live.size >= sizeof *header && !memcmp(header->magic, LIVE_MAGIC, MAGIC_BYTES) &&
      header->version <= TRACE_VERSION && header->slot_bytes >= 1024 &&
      header->slot_bytes <= CHUNK_MAX_BYTES && header->slot_bytes % 64 == 0)
    live.header = header;
  return live;
}

const struct live_slot *live_next_slot(const struct live_file *live, size_t *index,
                                       bool *is_whole) {
  if (!live->header)
    return NULL;
  size_t start = ++*index * live->header->slot_bytes;
  if (start + sizeof(struct live_slot) > live->size)
    return NULL;
  const struct live_slot *slot = (const struct live_slot *)(live->bytes + start);
  size_t size = sizeof *slot + slot->chunk.bytes;
  *is_whole =
      !slot->chunk.bytes || (!memcmp(slot->chunk.magic, CHUNK_MAGIC, MAGIC_BYTES) &&
                             size <= live->header->slot_bytes && start + size <= live->size);
  return slot;
}
