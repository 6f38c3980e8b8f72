#include "agent/base/journal.h"

static journal_writer *_Atomic write_record;

void journal_open(journal_writer *writer) {
  write_record = writer;
}

void journal_add(enum record_kind kind, record_codec *codec, void *record) {
  if (write_record)
    write_record(kind, codec, record, false);
}

bool journal_add_vital(enum record_kind kind, record_codec *codec, void *record) {
  return write_record && write_record(kind, codec, record, true);
}
