/* The forms in which a summary is shown. docs/report.md describes both. */
#ifndef REPORT_FORMATS_REPORT_H
#define REPORT_FORMATS_REPORT_H

#include "report/formats/json.h"
#include "report/summary/summary.h"

#include <stdio.h>

void report_json(struct json *json, const char *key, const struct summary *summary);
void report_text(FILE *out, const struct summary *summary, bool colour);

/* Of a spike or of frozen weights. */
void json_warning(struct json *json, const struct entry *entry);
/* Null for a frame with no place. */
void json_frame(struct json *json, const char *key, const struct frame *frame);

#endif
