/* What the fuzz targets share. They run from the root of the repository. */
#ifndef TESTS_FUZZ_HARNESS_H
#define TESTS_FUZZ_HARNESS_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input with a terminator. The caller frees it. */
char *fuzz_text(const uint8_t *data, size_t size);

/* A path in this process's scratch folder. It lasts for the next seven calls. */
char *fuzz_path(const char *name);
/* Adds to a file there, making its folders. Returns its path. */
char *fuzz_append(const char *name, const void *bytes, size_t size);
void fuzz_clear(void);

/* Runs a verb of tfc on arguments that end with NULL, with `input` as stdin and no output. */
int fuzz_verb(int (*verb)(int, char **), const char *input, char **arguments);

#endif
