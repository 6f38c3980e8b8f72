/* A filter that is a Python function. It runs in a process of its own, so that it needs no GIL of
 * the watched program, and serves the debugger and native programs too. */
#ifndef COMMON_FILTER_PYTHON_H
#define COMMON_FILTER_PYTHON_H

#include "common/base/text.h"
#include "common/filter/filter.h"

struct python_filter;

/* NULL on failure, with the reason in `error`. */
struct python_filter *python_filter_start(const char *path, const char *function,
                                          struct text *error);
/* The subject has its values. Any thread may call it. */
enum truth python_filter_ask(struct python_filter *filter, const struct filter_subject *subject);
void python_filter_stop(struct python_filter *filter);

#endif
