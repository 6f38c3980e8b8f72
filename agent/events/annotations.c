/* What a program says of itself that only goes into the trace. */
#include "agent/base/lifecycle.h"
#include "agent/base/recording.h"
#include "agent/trace/window.h"
#include "agent/trace/writer.h"

void agent_scope_begin(agent_name name) {
  if (window_is_open())
    write_event(EVENT_SCOPE_BEGIN, (uint64_t[]){name}, 1);
}

void agent_scope_end(void) {
  if (window_is_open())
    write_event(EVENT_SCOPE_END, NULL, 0);
}

void agent_samples(const int64_t *indices, size_t count) {
  lifecycle_start();
  if (window_is_open())
    write_samples(process_totals->steps, indices, count);
}
