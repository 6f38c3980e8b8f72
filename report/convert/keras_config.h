/* A model in the JSON of Keras 3. For a chain, TF.js reads nearly the same. */
#ifndef REPORT_CONVERT_KERAS_CONFIG_H
#define REPORT_CONVERT_KERAS_CONFIG_H

#include "report/convert/model.h"
#include "report/formats/json.h"

void write_sequential(struct json *json, const char *key, const struct model *model, bool is_keras);
void write_functional(struct json *json, const struct model *model);

#endif
