/* Decides whose a non-finite output is: an input's, a constant's, or the op's own. */
#ifndef AGENT_BLAME_INHERIT_H
#define AGENT_BLAME_INHERIT_H

#include "agent/blame/types.h"

/* The taint that a non-finite output leaves. */
struct taint inherit_output(const struct agent_op *op, const struct agent_view *output,
                            const struct census *census);
/* The taint of a container, which is that of whatever went into it. */
struct taint inherit_container(const struct agent_op *op, const struct agent_view *output);

/* That of all the op's inputs together, such as what this process puts into a collective. */
struct taint inherit_inputs(const struct agent_op *op);
/* For an output that only selects, and was not scanned: all that it may hold. */
struct taint inherit_selection(const struct agent_op *op, const struct agent_view *output);

/* The taint that a copy of a counted input would have. */
struct taint inherit_as_it_is(const struct agent_op *op, const struct agent_view *input);

/* Notes what a forward op has read, for the inputs of its backward ops that it saved. */
void inherit_into_saved(const struct agent_op *op);

/* Notes that the program has read a single non-finite number, as with item(). */
void inherit_into_number(const struct agent_op *op, const struct trail *trail, unsigned classes);
/* The trail of the values of `kind` in a view that existed before the op. If they have none, they
 * enter here. Returns NULL if memory has run out, or for a saved input that nothing explains. */
const struct trail *inherit_input(const struct agent_op *op, const struct agent_view *input,
                                  enum value_class kind);

#endif
