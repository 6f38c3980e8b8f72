/* What a process's frames turned out to be: from its symbols file, and from the programs themselves
 * where those are at hand. */
#ifndef REPORT_READ_SYMBOLS_H
#define REPORT_READ_SYMBOLS_H

#include "common/trace/finding.h"
#include "report/base/memory.h"
#include "symbolize/resolver/resolver.h"

struct symbol {
  struct frame raw;
  uint32_t count;
  struct frame frames[];
};

/* Zero it to start. Strings are borrowed from the records and frames that it is given. */
struct symbols {
  void *tree;
  LIST(struct symbol *) all;
  struct resolver *resolver; /* owned; NULL to use only what is added */
};

const struct symbol *symbols_add(struct symbols *symbols, const struct symbol_record *record);
void symbols_free(struct symbols *symbols);

/* These leave alone what is resolved already or cannot be. A frame becomes its innermost level. */
void symbols_resolve_frame(struct symbols *symbols, struct frame *frame);
void symbols_resolve_stack(struct symbols *symbols, struct stack *stack);
void symbols_resolve_finding(struct symbols *symbols, struct finding *finding);

#endif
