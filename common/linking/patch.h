/* Redirects calls that LD_PRELOAD cannot reach: those to a function of the executable itself, and
 * those to a library that is loaded later. */
#ifndef COMMON_LINKING_PATCH_H
#define COMMON_LINKING_PATCH_H

#include <stdbool.h>

/* Writes a pointer in a loaded library's data, even where the loader has made it read-only. */
bool patch_pointer(void **slot, void *replacement);

/* Sends the calls that `library`, a dlopen handle, makes to `function` to `replacement`. */
bool patch_import(void *library, const char *function, void *replacement);

/* Visits each slot through which `library` reaches a symbol. */
typedef void import_visitor(const char *name, void **slot, void *context);
void each_import(void *library, import_visitor *visit, void *context);
/* The same for the addresses of weak symbols. It does not use the loader. */
struct dl_phdr_info;
void each_weak_import(const struct dl_phdr_info *library, import_visitor *visit, void *context);

#endif
