#include "agent/device/backend.h"
#include "agent/tensor/scan.h"

static bool scan(const struct agent_host *host, struct agent_view *view) {
  bool finite = scan_output_is_finite(host, view, &view->notes.absmax);
  view->notes.knowledge = finite ? KNOWN_MEASURED : KNOWN_NOTHING;
  view->notes.classes = finite ? 0 : CLASSES_NOT_COUNTED;
  return finite;
}

const struct backend cpu_backend = {.scan = scan};
