#ifndef REPORT_DEBUG_COMPLETION_H
#define REPORT_DEBUG_COMPLETION_H

#include "report/debug/session.h"

struct completion {
  size_t typed;         /* the length of the word before the cursor */
  LIST(char *) choices; /* sorted, and each starts with that word */
};

/* For the text up to the cursor: commands, flags, filters, files or tensors, as fits. */
struct completion complete(struct session *session, const char *line);
void completion_free(struct completion *completion);

#endif
