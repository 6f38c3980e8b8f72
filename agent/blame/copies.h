/* Values pass between libraries by ways that no hook sees: shared memory, and copies that are no
 * op. This remembers the last few that may have gone such a way, to know them when they enter. */
#ifndef AGENT_BLAME_COPIES_H
#define AGENT_BLAME_COPIES_H

#include "agent/blame/types.h"

/* The program has the view's values, with this trail, in a form that it may copy out of sight. */
void copies_note(const struct agent_view *view, const struct census *census,
                 const struct trail *trail);
/* The program has asked whether such values are finite, so it may have cleaned them. */
void copies_note_test(const struct origin *origin);
void copies_forget(const struct agent_storage *storage);

/* Looks for the source of the view's values of `kind`, which no op has made. The trail that it
 * gives owns a reference, or has no origin. */
struct trail copies_find(const struct agent_view *view, const struct census *census,
                         enum value_class kind);
/* Whether the address is in the memory of a noted value. Takes no lock. */
bool copies_hold_address(const void *address);

#endif
