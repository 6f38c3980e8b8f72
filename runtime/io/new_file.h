/* A file that is written under another name and then renamed. Whatever happens meanwhile, the path
 * holds the old file or the whole new one. */
#ifndef RUNTIME_IO_NEW_FILE_H
#define RUNTIME_IO_NEW_FILE_H

#include <linux/limits.h>
#include <stdbool.h>
#include <stdio.h>

struct new_file {
  FILE *stream;
  char path[PATH_MAX], temporary[PATH_MAX]; /* the latter is empty for a pipe or a device */
};

/* These return false with errno set. `mode` is as for open(). */
bool new_file_open(struct new_file *file, const char *path, unsigned mode);
/* With `syncs` the file outlasts a power cut too. On failure the new one is removed. */
bool new_file_close(struct new_file *file, bool syncs);
void new_file_abandon(struct new_file *file);

/* Like mkdir -p. */
bool make_folders(const char *path);

#endif
