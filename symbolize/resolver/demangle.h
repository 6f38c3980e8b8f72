#ifndef SYMBOLIZE_RESOLVER_DEMANGLE_H
#define SYMBOLIZE_RESOLVER_DEMANGLE_H

/* A C++ symbol as its author wrote it. Any other name, and any name if libstdc++ is missing, comes
 * back as it is. The result lasts until the next call. */
const char *demangle(const char *symbol);

#endif
