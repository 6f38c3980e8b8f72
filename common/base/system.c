#include "common/base/system.h"

#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool write_all(int fd, const void *bytes, size_t size) {
  for (const char *at = bytes; size;) {
    ssize_t written = write(fd, at, size);
    if (written < 0 && errno != EINTR)
      return false;
    if (written > 0) {
      at += written;
      size -= written;
    }
  }
  return true;
}

ssize_t read_all(int fd, void *buffer, size_t capacity) {
  size_t size = 0;
  while (size < capacity) {
    ssize_t got = read(fd, (char *)buffer + size, capacity - size);
    if (got < 0 && errno != EINTR)
      return -1;
    if (!got)
      break;
    if (got > 0)
      size += got;
  }
  return (ssize_t)size;
}

ssize_t read_text_file(const char *path, char *buffer, size_t capacity) {
  buffer[0] = '\0';
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return -1;
  ssize_t size = read_all(fd, buffer, capacity - 1);
  close(fd);
  buffer[size > 0 ? size : 0] = '\0';
  return size;
}

int open_regular_file(const char *path) {
  struct stat status;
  if (stat(path, &status))
    return -1;
  errno = EINVAL;
  return S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

bool join_path(char path[PATH_MAX], const char *folder, const char *name) {
  struct text text = text_over(path, PATH_MAX);
  text_add(&text, folder);
  text_add(&text, text.length && path[text.length - 1] == '/' ? "" : "/");
  text_add(&text, name);
  if (text.length < PATH_MAX - 1)
    return true;
  errno = ENAMETOOLONG;
  return false;
}

bool is_program(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

bool find_program(char path[PATH_MAX], const char *name) {
  char folder[PATH_MAX];
  copy_string(path, PATH_MAX, name);
  if (strchr(name, '/'))
    return is_program(path);
  for (const char *entry = getenv("PATH"); entry && *entry; entry += *entry == ':') {
    size_t length = strcspn(entry, ":");
    copy_string(folder, length < sizeof folder ? length + 1 : sizeof folder, entry);
    if (join_path(path, length ? folder : ".", name) && is_program(path))
      return true;
    entry += length;
  }
  return false;
}

void host_name(char name[HOST_NAME_MAX + 1]) {
  if (gethostname(name, HOST_NAME_MAX + 1))
    copy_string(name, HOST_NAME_MAX + 1, "unknown");
  name[HOST_NAME_MAX] = '\0';
}

uint64_t process_start_ticks(pid_t pid) {
  enum { STATE_FIELD = 3, START_FIELD = 22 };
  char path[64], status[1024];
  snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
  read_text_file(path, status, sizeof status);
  /* The second field is the program's name, in brackets, and may hold anything. */
  const char *at = strrchr(status, ')');
  if (!at || !at[1] || at[2] == 'Z')
    return 0;
  for (int field = STATE_FIELD; at && field <= START_FIELD; field++)
    at = strchr(at + 1, ' ');
  return at ? strtoull(at, NULL, 10) : 0;
}
