/* What a program says of itself: its scopes and its batches. */
#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/recording.h"
#include "agent/tensor/batches.h"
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

void agent_batch(const struct agent_view *tensors, uint32_t count, uint64_t rows,
                 const int64_t *indices) {
  if (lock_any_held())
    return;
  lifecycle_start();
  if (indices && window_is_open())
    write_samples(process_totals->steps, indices, rows);
  batches_add(tensors, count, rows, indices);
}
