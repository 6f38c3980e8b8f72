/* Messages to stderr. Each is one write, keeps errno, and cannot raise SIGPIPE. */
#ifndef COMMON_BASE_LOG_H
#define COMMON_BASE_LOG_H

#include <stdbool.h>
#include <stddef.h>

enum log_severity { LOG_INFO, LOG_WARNING, LOG_ERROR, LOG_FATAL };

/* From now on, nothing is printed while descriptor 2 seems to be one of the host's data files. */
void log_note_streams(void);

/* Whether TFC_MIN_LOG_LEVEL lets this severity through. */
bool log_enabled(enum log_severity severity);

/* Prints "tfc: [warning: ]message" as one line, with control characters escaped. */
void log_message(enum log_severity severity, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints text that is already formatted and escaped. Safe in a signal handler. */
void log_write(const char *bytes, size_t size);

/* The verbosity of a module under TFC_VMODULE and TFC_MAX_VLOG_LEVEL; 0 is silent. It matches
 * globs, so keep the answer if you need it for every op. */
int log_verbosity(const char *module);

/* Prints "DATE TIME: I module] message", whatever the verbosity. */
void log_verbose(const char *module, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define VLOG(module, level, ...)                                                                   \
  (log_verbosity(module) >= (level) ? log_verbose(module, __VA_ARGS__) : (void)0)

/* Whether `fd` is a terminal that wants colour, honouring NO_COLOR and TERM=dumb. */
bool log_wants_colour(int fd);

#endif
