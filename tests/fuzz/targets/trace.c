/* The first byte picks a verb. Parts follow, each after PART_MARK and a byte that picks its file
 * and its process. Records are framed here with good checksums, as a forger would frame them. */
#include "common/base/kinds.h"
#include "common/trace/trace_format.h"
#include "report/cli/cli.h"
#include "tests/fuzz/harness.h"

#include <lz4frame.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PART_MARK "\xfe\xfe##"
#define MARK_BYTES (sizeof PART_MARK - 1)
#define SECOND_PROCESS 0x08

/* In the order of enum stream, and then the files that are written as they are. */
static const char *const files[8] = {JOURNAL_FILE,     "steps-000000.lz4", "ops-000000.lz4",
                                     SYMBOLS_FILE,     LIVE_FILE,          "finding-1/output.npy",
                                     "watch/21-0.npy", "ops-000001.lz4"};

static void append_frame(const char *name, int stream, const uint8_t *records, size_t size,
                         uint64_t sequence) {
  static const LZ4F_preferences_t preferences = {.frameInfo.contentChecksumFlag = 1};
  struct chunk_header header = {CHUNK_MAGIC, TRACE_VERSION, stream, size, 1, sequence};
  size_t whole = sizeof header + size, capacity = LZ4F_compressFrameBound(whole, &preferences);
  char *content = malloc(whole + capacity), *frame = content + whole;
  if (!content)
    abort();
  memcpy(mempcpy(content, &header, sizeof header), records, size);
  fuzz_append(name, frame, LZ4F_compressFrame(frame, capacity, content, whole, &preferences));
  free(content);
}

static void write_run(const uint8_t *data, const uint8_t *end) {
  const uint8_t *mark = memmem(data, end - data, PART_MARK, MARK_BYTES);
  for (uint64_t sequence = 0; mark && mark + MARK_BYTES < end; sequence++) {
    const uint8_t choice = mark[MARK_BYTES], *part = mark + MARK_BYTES + 1;
    mark = memmem(part, end - part, PART_MARK, MARK_BYTES);
    size_t size = (mark ? mark : end) - part, file = choice % ARRAY_LENGTH(files);
    char name[64];
    snprintf(name, sizeof name, "run/job@host-%d/%s", choice & SECOND_PROCESS ? 2 : 1, files[file]);
    if (file <= STREAM_SYMBOLS)
      append_frame(name, (int)file, part, size, sequence);
    else
      fuzz_append(name, part, size);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char typed[] =
      "findings\nwhy @origin\npt @origin -s\nni -t -a -d @origin\nlt\nlp\nri\n"
      "ls\npf\nli -r @origin\nlo -r #2\nrun -F\nrun -f has_nan\nstep 3\n"
      "pt #21\ncontinue\n";
  if (!size)
    return 0;
  write_run(data, data + size);
  char *run = fuzz_path("run"), *out = fuzz_path("out");
  struct {
    int (*verb)(int, char **);
    char *arguments[7];
  } uses[] =
      {
          {verb_report, {"report", run, "--ops=9", "--check"}},
          {verb_report, {"report", run, "--ops=9", "--json"}},
          {verb_report, {"report", run, "--html", out}},
          {verb_profile, {"profile", run}},
          {verb_profile, {"profile", run, "--json"}},
          {verb_debug, {"debug", run}},
          {verb_diff, {"diff", run, "tests/trace/fixtures/format-2-watched"}},
          {verb_export, {"export", run, "--to=perfetto", "-o", out}},
          {verb_export, {"export", run, "--to=folded", "-o", out}},
          {verb_export, {"export", run, "--to=tensorboard", "-o", out}},
          {verb_export, {"export", run, "--to=tfdbg2", "-o", out}},
          {verb_export, {"export", run, "--to=xprof", "-o", out}},
      },
    *use = &uses[data[0] % ARRAY_LENGTH(uses)];
  fuzz_verb(use->verb, typed, use->arguments);
  fuzz_clear();
  return 0;
}
