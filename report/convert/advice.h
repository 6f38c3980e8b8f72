/* Models of TensorFlow's own are converted by its own commands. */
#ifndef REPORT_CONVERT_ADVICE_H
#define REPORT_CONVERT_ADVICE_H

#include <stdbool.h>

/* If `source` is a Keras file or a SavedModel, prints the command as an error and returns true. */
bool advise_on_tensorflow_model(const char *source, const char *format, const char *output);

#endif
