/* The events of a few steps: those round the finding, or else the last that were traced. */
#ifndef REPORT_HTML_TIMELINE_H
#define REPORT_HTML_TIMELINE_H

#include "report/formats/json.h"
#include "report/profile/profile.h"

struct timeline {
  struct profile *profile;
  struct range times;
  uint64_t first_fault; /* an op's id */
  LIST(struct bar) bars;
  LIST(size_t) open_scopes;
  struct key_map lanes, text_keys;
  LIST(char *) lane_names, texts;
  size_t text_bytes;
};

/* `finding` may be NULL. */
void timeline_start(struct timeline *timeline, struct profile *profile,
                    const struct finding *finding);
void timeline_take(struct timeline *timeline, const struct timed_event *event);
void timeline_take_device_work(struct timeline *timeline, const struct traced_device_work *work);
/* This frees the timeline. */
void timeline_write(struct timeline *timeline, struct json *json);

#endif
