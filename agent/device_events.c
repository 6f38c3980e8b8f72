#include "agent/life.h"
#include "agent/trace/writer.h"

void agent_launch(const struct agent_launch *launch) {
  life_start();
  const uint64_t fields[] = {launch->kernel,   launch->site,       launch->device_index,
                             launch->stream,   launch->grid[0],    launch->grid[1],
                             launch->grid[2],  launch->block[0],   launch->block[1],
                             launch->block[2], launch->correlation};
  _Static_assert(ARRAY_LENGTH(fields) == LAUNCH_FIELDS, "the format is fixed");
  if (life_traces_step(trace_totals->steps))
    write_event(EVENT_LAUNCH, fields, LAUNCH_FIELDS);
}
