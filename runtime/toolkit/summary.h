#ifndef RUNTIME_TOOLKIT_SUMMARY_H
#define RUNTIME_TOOLKIT_SUMMARY_H

#include "runtime/io/event_file.h"
#include "runtime/io/features.h"
#include "runtime/toolkit/toolkit.h"

struct tfc_summary {
  FILE *file;
  char folder[];
};

bool summary_need_text(context *cx, const char *text, const char *what);
/* Checks the arguments that every summary has. */
bool summary_begin(context *cx, const tfc_summary *writer, const char *tag);
struct event_target summary_place(const tfc_summary *writer, int64_t step);
/* Flushes the file, and ends the context. */
tfc_status summary_end(context *cx, const tfc_summary *writer);

#endif
