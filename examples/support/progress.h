/* Reporting on a training loop. Timings go only to a terminal, so stdout is the same on every run.
 */
#ifndef EXAMPLES_SUPPORT_PROGRESS_H
#define EXAMPLES_SUPPORT_PROGRESS_H

#include <stdint.h>

/* Call after each step, counting from 0. Prints the loss now and then, and on a terminal keeps a
 * status line on stderr until the last step. */
void progress_report(int64_t step, int64_t steps, double loss);
void progress_erase(void);

double seconds_now(void);

#endif
