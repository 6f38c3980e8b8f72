/* What the agent and the tfc command both ask of the operating system. */
#ifndef COMMON_BASE_SYSTEM_H
#define COMMON_BASE_SYSTEM_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

static inline uint64_t clock_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Returns false, with errno set, on failure. */
bool write_all(int fd, const void *bytes, size_t size);
/* Reads until the buffer is full or the file ends. Returns the count, or -1. */
ssize_t read_all(int fd, void *buffer, size_t capacity);
/* Reads the start of a file as a string. Returns its length, or -1. */
ssize_t read_text_file(const char *path, char *buffer, size_t capacity);

/* Opens for reading only if it is a regular file: a path from a trace may name a FIFO or a device.
 * Returns -1, with errno set, on failure. */
int open_regular_file(const char *path);

/* Returns false, with errno set, if the result is too long. */
bool join_path(char path[PATH_MAX], const char *folder, const char *name);

bool is_program(const char *path);
/* Finds the program that a shell would run for `name`. */
bool find_program(char path[PATH_MAX], const char *name);
void host_name(char name[HOST_NAME_MAX + 1]);
/* When the process started, in clock ticks since boot; 0 if it is gone or a zombie. */
uint64_t process_start_ticks(pid_t pid);

#endif
