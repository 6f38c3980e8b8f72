/* What an image classifier shows in TensorBoard. */
#ifndef EXAMPLES_SUPPORT_SUMMARIES_H
#define EXAMPLES_SUPPORT_SUMMARIES_H

#include "examples/support/dataset.h"
#include "examples/support/parameters.h"

/* The loss, and now and then a histogram of each parameter. */
void summarise_step(tfc_summary *writer, int64_t step, int64_t steps, double loss,
                    const parameter_list *parameters);
/* The graph, some test images, the guesses for them as text and as sound, and the logits of more.
 */
void summarise_model(tfc_summary *writer, int64_t step, const dataset *data, tfc_model_fn *model,
                     void *state);

#endif
