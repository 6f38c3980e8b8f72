#include "symbolize/resolver/source_lines.h"

#include "common/base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILE_BYTES 16000000
#define MAX_LINE_BYTES 240

FILE *source_open(const char *path, uint64_t unchanged_since_ns) {
  struct stat status;
  int fd = open_regular_file(path);
  if (fd < 0)
    return NULL;
  bool usable = !fstat(fd, &status) && status.st_size > 0 && status.st_size <= MAX_FILE_BYTES &&
                (uint64_t)status.st_mtim.tv_sec <= unchanged_since_ns / 1000000000;
  FILE *file = usable ? fdopen(fd, "r") : NULL;
  if (!file)
    close(fd);
  return file;
}

char *source_line(const char *path, uint32_t line, uint64_t unchanged_since_ns) {
  FILE *file = line ? source_open(path, unchanged_since_ns) : NULL;
  if (!file)
    return NULL;
  char *text = NULL;
  size_t capacity = 0;
  while (line && getline(&text, &capacity, file) >= 0)
    line--;
  fclose(file);
  if (line) {
    free(text);
    return NULL;
  }
  size_t length = strcspn(text, "\r\n");
  if (length > MAX_LINE_BYTES)
    for (length = MAX_LINE_BYTES; length && (text[length] & 0xc0) == 0x80;)
      length--;
  text[length] = '\0';
  return text;
}
