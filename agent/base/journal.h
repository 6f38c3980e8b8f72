/* The journal, for the layers that the trace is built on. Records are dropped until it opens. */
#ifndef AGENT_BASE_JOURNAL_H
#define AGENT_BASE_JOURNAL_H

#include "common/trace/records.h"

/* A vital record has a frame of its own, and is on the disk when the call returns true. */
typedef bool journal_writer(enum record_kind kind, record_codec *codec, void *record,
                            bool is_vital);

void journal_open(journal_writer *writer);
void journal_add(enum record_kind kind, record_codec *codec, void *record);
bool journal_add_vital(enum record_kind kind, record_codec *codec, void *record);

#endif
