#include "tests/fuzz/harness.h"

#include "common/base/system.h"
#include "common/base/text.h"
#include "report/base/remove_tree.h"
#include "runtime/io/new_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char scratch[PATH_MAX];

char *fuzz_text(const uint8_t *data, size_t size) {
  return strndup((const char *)data, size);
}

void fuzz_clear(void) {
  if (remove_tree(scratch) && mkdir(scratch, 0700))
    abort();
}

static void remove_scratch(void) {
  remove_tree(scratch);
}

char *fuzz_path(const char *name) {
  static char paths[8][PATH_MAX];
  static unsigned next;
  if (!scratch[0]) {
    join_path(scratch, access("/dev/shm", W_OK) ? P_tmpdir : "/dev/shm", "tfc-fuzz-XXXXXX");
    if (!mkdtemp(scratch))
      abort();
    atexit(remove_scratch);
  }
  char *path = paths[next++ % 8];
  join_path(path, scratch, name);
  return path;
}

char *fuzz_append(const char *name, const void *bytes, size_t size) {
  char *path = fuzz_path(name), *slash = strrchr(path, '/');
  *slash = '\0';
  make_folders(path);
  *slash = '/';
  int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (fd < 0 || !write_all(fd, bytes, size) || close(fd))
    abort();
  return path;
}

int fuzz_verb(int (*verb)(int, char **), const char *input, char **arguments) {
  static FILE *nowhere;
  nowhere = nowhere ? nowhere : fopen("/dev/null", "w");
  FILE *in = stdin, *out = stdout, *errors = stderr;
  if (!nowhere || !(stdin = fmemopen((char *)input, strlen(input) + 1, "r")))
    abort();
  stdout = stderr = nowhere;
  int count = 0;
  while (arguments[count])
    count++;
  int status = verb(count, arguments);
  fclose(stdin);
  stdin = in;
  stdout = out;
  stderr = errors;
  return status;
}

/* A typed command may name any file to write, or any plug-in to load. The linker sends both here.
 * NOLINTBEGIN(bugprone-reserved-identifier) */
FILE *__real_fopen(const char *path, const char *mode);

FILE *__wrap_fopen(const char *path, const char *mode) {
  return __real_fopen(mode[0] == 'r' ? path : "/dev/null", mode);
}

void *__real_dlopen(const char *path, int flags);

void *__wrap_dlopen(const char *path, int flags) {
  (void)path;
  return __real_dlopen("/dev/null", flags);
}
/* NOLINTEND(bugprone-reserved-identifier) */
