/* The agent leaves this to the reader: loading libstdc++ could change which one its host gets. */
#include "symbolize/resolver/demangle.h"

#include "common/base/text.h"

#include <dlfcn.h>
#include <stdlib.h>

const char *demangle(const char *symbol) {
  static char *(*function)(const char *, char *, size_t *, int *);
  static char *last;
  static bool is_tried;
  if (!starts_with(symbol, "_Z"))
    return symbol;
  void *library = is_tried ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY);
  is_tried = true;
  if (library)
    function = dlsym(library, "__cxa_demangle");
  free(last);
  last = function ? function(symbol, NULL, NULL, &(int){0}) : NULL;
  return last ? last : symbol;
}
