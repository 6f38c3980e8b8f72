#include "report/attach/yama.h"

#include "common/base/system.h"

#include <stdlib.h>
#include <unistd.h>

enum { SCOPE_OPEN = 0, SCOPE_NOBODY = 3 };

int yama_scope(void) {
  char scope[8] = "";
  read_text_file("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof scope);
  return (int)strtol(scope, NULL, 10);
}

const char *yama_remedy(int scope) {
  if (scope >= SCOPE_NOBODY)
    return "ptrace is switched off until the next boot";
  if (scope == SCOPE_OPEN || !geteuid())
    return NULL;
  return "allow it with `sudo sysctl kernel.yama.ptrace_scope=0`, or run tfc as root";
}
