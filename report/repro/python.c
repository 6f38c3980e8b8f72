#include "report/formats/json.h"
#include "report/repro/repro.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

extern const char repro_torch[], repro_tensorflow[], repro_jax[], repro_numpy[], repro_main[];

/* A JSON string is a Python string too. */
static void write_string(FILE *out, const char *text) {
  json_string(&(struct json){.out = out, .is_compact = true}, NULL, text);
}

static void write_constant(FILE *out, const char *name, const char *text) {
  fprintf(out, "%s = ", name);
  write_string(out, text);
  fputs("\n", out);
}

static void write_number(FILE *out, double number) {
  fprintf(out, isfinite(number) ? "%.17g" : "float(\"%f\")", number);
}

static void write_operands(FILE *out, const struct finding *finding) {
  fputs("INPUTS = {\n", out);
  for (uint32_t i = 0; i < finding->input_count; i++) {
    const struct operand_facts *facts = &finding->inputs[i].facts;
    if (dtype_info(facts->dtype)->size)
      fprintf(out, "    %" PRIu32 ": (\"input%" PRIu32 ".npy\", \"%s\"),%s\n",
              finding->positions[i], i, dtype_info(facts->dtype)->name,
              facts->keeping == KEPT_OVERWRITTEN ? "  # the op overwrote this, so ones stand in"
                                                 : "");
  }
  fprintf(out, "}\nOUTPUT = (\"output.npy\", \"%s\")  # as the run had it\nSCALARS = [",
          dtype_info(finding->output.facts.dtype)->name);
  for (uint32_t i = 0; i < finding->scalar_count; i++) {
    fputs(i ? ", " : "", out);
    write_number(out, finding->scalars[i]);
  }
  fputs("]\nARGUMENTS = json.loads(", out);
  write_string(out, is_set(finding->call) ? finding->call : "null");
  fputs(")\n", out);
}

static const char *other_cause(const struct finding *finding) {
  for (uint32_t i = 0; i < finding->input_count; i++)
    if (finding->inputs[i].facts.keeping == KEPT_OVERWRITTEN)
      return "But one was lost, as the op works in place: write it out of place, and run again.";
  return "Suspect a race or the hardware. If the run was on a GPU, try this script there too.";
}

/* The backward pass does not keep the forward op's input. It is worked out from the operand that is
 * 0 where the slope is infinite. */
static void write_forward(FILE *out, const struct finding *finding) {
  static const struct {
    const char *fault, *function, *input;
  } forwards[] = {
      {"sqrt-gradient", "lib.sqrt(x)", "culprit**2"},
      {"norm-gradient", "lib.sqrt(x * x)", "culprit"},
      {"log-gradient", "lib.log(x)", "culprit"},
      {"pow-gradient", "x**0.5", "culprit"},
      {"trig-gradient", "lib.acos(x)", "np.ones(1)"},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(forwards); i++) {
    if (strcmp(finding->fault, forwards[i].fault) != 0)
      continue;
    uint32_t culprit = finding->culprit < finding->input_count ? finding->culprit : 0;
    fprintf(out,
            "\n# The same through the forward op, from an input with zeros in the same places.\n"
            "culprit = to_numpy(inputs[%" PRIu32 "])\n"
            "show(f\"The gradient through {FORWARD_OP}\", gradient(lambda lib, x: %s, %s))\n",
            finding->positions[culprit], forwards[i].function, forwards[i].input);
  }
}

void repro_write_python(FILE *out, const struct finding *finding, const char *host) {
  fputs("\"\"\"Runs an op on the operands with which it went NaN or Inf. Written by tfc "
        "repro.\"\"\"\n\n"
        "import json\n",
        out);
  fputs(strcmp(host, "torch") != 0 ? "" : "import struct\n", out);
  fputs("from pathlib import Path\n\nimport numpy as np\n\nHERE = Path(__file__).parent\n", out);
  write_constant(out, "FINDING", TEXT_OF(text_add_headline, finding));
  write_constant(out, "SOURCE", TEXT_OF(text_add_place, stack_source(&finding->stack), NULL));
  write_constant(out, "OP", finding->op);
  if (is_set(finding->forward_op))
    write_constant(out, "FORWARD_OP", finding->forward_op);
  fprintf(out, "IS_BIRTH = %s\n", finding->origin == ORIGIN_BIRTH ? "True" : "False");
  write_operands(out, finding);
  write_constant(out, "OTHER_CAUSE", other_cause(finding));
  fputs("\n", out);
  fputs(!strcmp(host, "torch")        ? repro_torch
        : !strcmp(host, "tensorflow") ? repro_tensorflow
        : !strcmp(host, "jax")        ? repro_jax
                                      : repro_numpy,
        out);
  fputs(repro_main, out);
  if (is_set(finding->forward_op) && finding->input_count)
    write_forward(out, finding);
}
