/* Writes a program that runs a finding's op again. Text from the run is only ever data in it. */
#ifndef REPORT_REPRO_REPRO_H
#define REPORT_REPRO_REPRO_H

#include "report/summary/summary.h"

#include <stdio.h>

/* The operands are in the program's folder, as input0.npy and so on, and output.npy. An input that
 * the op overwrote is all ones. */
void repro_write_python(FILE *out, const struct finding *finding, const char *host);
bool repro_knows_runtime_op(const struct finding *finding);
void repro_write_c(FILE *out, const struct finding *finding);

#endif
