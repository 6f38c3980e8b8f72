/* The largest magnitude of each layer in each stretch of steps. */
#ifndef REPORT_HTML_MAGNITUDE_MAP_H
#define REPORT_HTML_MAGNITUDE_MAP_H

#include "report/formats/json.h"
#include "report/profile/profile.h"

struct magnitude_map {
  uint64_t first_step, width, columns;
  uint64_t
      first_fault; /* an op's id. Before it, a NaN or Inf is a mask or the like, and not shown. */
  struct key_map keys;
  LIST(struct map_row) rows;
};

void magnitude_map_start(struct magnitude_map *map, struct range steps,
                         const struct finding *finding);
void magnitude_map_take(struct magnitude_map *map, const struct magnitude *sample);
/* This frees the map. */
void magnitude_map_write(struct magnitude_map *map, struct json *json, struct process *process);

#endif
