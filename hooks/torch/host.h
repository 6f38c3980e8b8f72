/* PyTorch as the agent sees it: where an op is, and how it stops. */
#ifndef HOOKS_TORCH_HOST_H
#define HOOKS_TORCH_HOST_H

#include "hooks/torch/threads.h"

/* An op's `context` is its thread, or NULL. */
extern const struct agent_host torch_host;

/* Where the Python code that this thread is running is. */
struct place place_in_python(struct torch_thread *thread);
/* An op of `type` at this moment on this thread, with no operands yet. */
struct agent_op op_here(struct torch_thread *thread, struct agent_op_type type,
                        struct place *place);

/* After a graph break, Dynamo runs the rest of `f` as torch_dynamo_resume_in_f_at_12. */
const char *function_as_written(const char *name);
agent_name compiled_op_name(void);
/* Findings in the compiled code at this place will say why it was not replayed. */
void note_refusal(struct place place, agent_name reason);

/* Raises FloatingPointError if the agent says to stop, and returns whether it did. */
bool raise_if_stop(enum agent_action action);
/* A sink that is no op, at the running line. Returns whether it raises. */
bool check_in_python(enum agent_sink_kind kind, const char *reader, agent_name name,
                     struct agent_view *view);

#endif
