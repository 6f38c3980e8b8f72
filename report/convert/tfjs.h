/* The parts of TF.js's model.json that its two kinds of model share. */
#ifndef REPORT_CONVERT_TFJS_H
#define REPORT_CONVERT_TFJS_H

#include "report/formats/json.h"

/* Call these in order. Between the first two, write the members of the topology. */
void tfjs_begin(struct json *json, const char *format);
void tfjs_begin_weights(struct json *json);
void tfjs_list_weights(struct json *json, const char *name, const int64_t *sizes, size_t rank,
                       const char *type);
void tfjs_end(struct json *json);

#endif
