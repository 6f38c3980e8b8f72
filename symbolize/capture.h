/* Native stacks, as raw addresses now so that they can be resolved later. */
#ifndef SYMBOLIZE_CAPTURE_H
#define SYMBOLIZE_CAPTURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CAPTURE_LIBRARY "libunwind.so.8"
#define CAPTURE_LIBRARY_REMEDY "install libunwind (Debian: libunwind8)"

/* Loads libunwind, privately: linked in, it would take over the host's C++ unwinding. This takes
 * the loader's lock, so hold no other. Returns false if the library is missing. */
bool capture_prepare(void);
/* Fills in return addresses, innermost first. Gives none before capture_prepare. */
size_t capture_stack(const void **addresses, size_t capacity);
/* Why capture_prepare failed. */
const char *capture_remedy(void);

/* A fork waits for stacks that are being read. Otherwise its child could inherit libunwind's locks,
 * or the loader's, held for good. */
void capture_before_fork(void);
void capture_after_fork_in_parent(void);
void capture_after_fork_in_child(void);

struct module_address {
  const char *path;
  const char *build_id; /* in hexadecimal; "" if there is none */
  uint64_t offset;      /* the address as the ELF file numbers it */
  bool is_system;       /* libc, the loader and the like */
};

/* Calls `found` for each address that lies in an ELF file's mapping. Takes no lock and allocates
 * nothing, so it is safe after fork and in a signal handler. */
void capture_modules(const void *const *addresses, size_t count,
                     void (*found)(size_t index, const struct module_address *place, void *context),
                     void *context);

#endif
