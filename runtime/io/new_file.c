#include "runtime/io/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int create_beside(struct new_file *file, unsigned mode) {
  static atomic_uint serial;
  const char *slash = strrchr(file->path, '/');
  int folder_length = slash ? (int)(slash + 1 - file->path) : 0, fd;
  do {
    snprintf(file->temporary, sizeof file->temporary, "%.*s.new-%d-%u", folder_length, file->path,
             (int)getpid(), serial++);
    fd = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  } while (fd < 0 && errno == EEXIST);
  return fd;
}

bool new_file_open(struct new_file *file, const char *path, unsigned mode) {
  struct stat status;
  *file = (struct new_file){0};
  errno = *path ? ENAMETOOLONG : ENOENT;
  if (!*path || strlen(path) > sizeof file->path - 32)
    return false;
  memcpy(file->path, path, strlen(path) + 1);
  bool is_stream = !strncmp(path, "/dev/", 5) && strncmp(path, "/dev/shm/", 9) != 0;
  if (!lstat(path, &status) && (S_ISDIR(status.st_mode) || S_ISFIFO(status.st_mode)))
    is_stream = true;
  int fd = is_stream ? open(path, O_WRONLY | O_CLOEXEC) : create_beside(file, mode);
  file->stream = fd < 0 ? NULL : fdopen(fd, "w");
  if (fd >= 0 && !file->stream) {
    close(fd);
    unlink(file->temporary);
  }
  return file->stream;
}

void new_file_abandon(struct new_file *file) {
  int error = errno;
  if (file->stream)
    fclose(file->stream);
  file->stream = NULL;
  unlink(file->temporary);
  errno = error;
}

bool new_file_close(struct new_file *file, bool syncs) {
  bool is_whole = !fflush(file->stream) && !ferror(file->stream) &&
                  !(syncs && file->temporary[0] && fsync(fileno(file->stream)));
  int error = errno;
  if (fclose(file->stream)) {
    is_whole = false;
    error = errno;
  }
  file->stream = NULL;
  errno = error;
  if (is_whole && (!file->temporary[0] || !rename(file->temporary, file->path)))
    return true;
  new_file_abandon(file);
  return false;
}

bool make_folders(const char *path) {
  char partial[PATH_MAX];
  struct stat status;
  errno = ENAMETOOLONG;
  if (snprintf(partial, sizeof partial, "%s/", path) >= (int)sizeof partial)
    return false;
  for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    if (mkdir(partial, 0777) && errno != EEXIST && errno != EROFS)
      return false;
  }
  if (stat(path, &status))
    return false;
  errno = ENOTDIR;
  return S_ISDIR(status.st_mode);
}
