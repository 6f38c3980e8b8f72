#include "report/summary/finish.h"

#include "common/base/system.h"
#include "report/formats/report.h"
#include "runtime/io/new_file.h"

#include <lz4frame.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Reading more would hold up the program's exit by over a third of a second. */
#define MOST_OPS_TO_ANALYSE 2000000

static bool open_private(struct new_file *file, const char *folder, const char *name) {
  char path[PATH_MAX];
  struct stat status;
  /* A folder from someone else may hold a pipe of this name. */
  return join_path(path, folder, name) && (lstat(path, &status) || !S_ISFIFO(status.st_mode)) &&
         new_file_open(file, path, 0600);
}

static void add_frame(struct new_file *file, const void *content, size_t size) {
  const LZ4F_preferences_t preferences = {
      .frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled, .compressionLevel = 3};
  size_t capacity = LZ4F_compressFrameBound(size, &preferences);
  void *frame = allocate(capacity);
  size_t frame_size = LZ4F_compressFrame(frame, capacity, content, size, &preferences);
  fwrite(frame, 1, LZ4F_isError(frame_size) ? 0 : frame_size, file->stream);
  free(frame);
}

/* Returns the index of the first symbol that did not fit. */
static size_t write_symbol_chunk(struct new_file *file, const struct symbols *symbols,
                                 size_t first) {
  static struct symbol_record record;
  static struct {
    struct chunk_header header;
    uint8_t records[CHUNK_MAX_BYTES / 2];
  } chunk;
  struct wire wire = wire_writer(chunk.records, sizeof chunk.records);
  chunk.header = (struct chunk_header){CHUNK_MAGIC, TRACE_VERSION, STREAM_SYMBOLS, 0, 0, first};
  size_t next = first;
  for (; next < symbols->all.count; next++) {
    const struct symbol *symbol = symbols->all.items[next];
    record.raw = symbol->raw;
    record.resolved.count = symbol->count;
    memcpy(record.resolved.frames, symbol->frames, symbol->count * sizeof *symbol->frames);
    if (!record_write(&wire, RECORD_SYMBOL, wire_symbol, &record))
      break;
    chunk.header.bytes = wire.at - chunk.records;
  }
  add_frame(file, &chunk, sizeof chunk.header + chunk.header.bytes);
  return next > first ? next : first + 1;
}

void finish_process(struct process *process) {
  static struct stack stack;
  struct new_file file;
  if (process->has_symbols_file || !process->symbols.resolver || process->state == PROCESS_RUNNING)
    return;
  for (uint32_t site = 1; site < process->sites.count; site++)
    process_site(process, site, &stack);
  if (!open_private(&file, process->folder, SYMBOLS_FILE))
    return;
  size_t next = 0;
  do
    next = write_symbol_chunk(&file, &process->symbols, next);
  while (next < process->symbols.all.count);
  new_file_close(&file, false);
}

void finish_run(struct summary *summary) {
  if (summary->ops <= MOST_OPS_TO_ANALYSE)
    summary_find_growth(summary, NULL);
  LIST_EACH (process, summary->run->processes) {
    finish_process(process);
  }
  char *json = NULL;
  size_t size = 0;
  struct new_file file;
  FILE *out = open_memstream(&json, &size);
  if (!out)
    return;
  report_json(&(struct json){.out = out}, NULL, summary);
  if (!fclose(out) && open_private(&file, summary->run->folder, REPORT_FILE)) {
    add_frame(&file, json, size);
    new_file_close(&file, false);
  }
  free(json);
}
