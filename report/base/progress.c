#include "report/base/progress.h"

#include "common/base/log.h"
#include "common/base/system.h"

#include <stdio.h>
#include <unistd.h>

#define FIRST_NS 1000000000
#define REDRAW_NS 100000000
#define LINE_NS 5000000000

static uint64_t due_ns;
static bool is_drawn;

void progress_show(const char *what, uint64_t done, uint64_t total) {
  uint64_t now = clock_ns(CLOCK_MONOTONIC);
  due_ns = due_ns ? due_ns : now + FIRST_NS;
  if (now < due_ns || !total || !log_enabled(LOG_INFO))
    return;
  is_drawn = isatty(STDERR_FILENO);
  fprintf(stderr, is_drawn ? "\r\033[Ktfc: %s: %d%%" : "tfc: %s: %d%%\n", what,
          (int)(100 * (double)done / (double)total));
  due_ns = now + (is_drawn ? REDRAW_NS : LINE_NS);
}

void progress_end(void) {
  if (is_drawn)
    fputs("\r\033[K", stderr);
  is_drawn = false;
}
