#include "common/values/npy.h"
#include "report/repro/repro.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

extern const char repro_runtime[];

/* Only a name from this table is written as code. */
static const struct call {
  const char *names;
  uint32_t inputs;
  enum { NO_MORE, A_SCALAR, AN_AXIS, LAST_AXIS, A_TYPE } last;
} calls[] = {
    {"neg abs exp log log1p sqrt rsqrt reciprocal tanh sigmoid relu gelu", 1, NO_MORE},
    {"add sub mul div pow maximum minimum matmul cross_entropy", 2, NO_MORE},
    {"add_scalar sub_scalar mul_scalar div_scalar pow_scalar", 1, A_SCALAR},
    {"layer_norm", 3, A_SCALAR},
    {"sum mean", 1, AN_AXIS},
    {"softmax log_softmax", 1, LAST_AXIS},
    {"cast", 1, A_TYPE},
};

static const struct call *call_of(const struct finding *finding) {
  for (const struct call *call = calls; call < calls + ARRAY_LENGTH(calls); call++)
    if (!strchr(finding->op, ' ') && has_word(call->names, finding->op) &&
        finding->input_count == call->inputs)
      return call;
  return NULL;
}

bool repro_knows_runtime_op(const struct finding *finding) {
  return finding->origin != ORIGIN_BIRTH || call_of(finding);
}

static const char *type_constant(enum dtype dtype) {
  return dtype == DTYPE_F16    ? "TFC_FLOAT16"
         : dtype == DTYPE_BF16 ? "TFC_BFLOAT16"
         : dtype == DTYPE_I32  ? "TFC_INT32"
                               : "TFC_FLOAT32";
}

static void write_load(FILE *out, const char *name, const struct operand_facts *facts) {
  fprintf(out, "  tfc_tensor *%s = load(\"%s.npy\", %s, %s", name, name,
          type_constant(facts->dtype), facts->rank ? "TFC_SHAPE(" : "TFC_SCALAR");
  for (uint32_t axis = 0; axis < facts->rank; axis++)
    fprintf(out, "%" PRId64 "%s", facts->shape[axis], axis + 1 < facts->rank ? ", " : ")");
  fprintf(out, ", %" PRIu64 ");\n", shape_elements(facts->shape, facts->rank));
}

/* The trace does not have the axis, so it is the first along which the shapes differ. */
static void write_axis(FILE *out, const struct operand_facts *input,
                       const struct operand_facts *output) {
  uint32_t axis = 0;
  while (axis < output->rank && input->shape[axis] == output->shape[axis])
    axis++;
  if (output->rank)
    fprintf(out, ", %" PRIu32, axis);
  else
    fputs(", TFC_ALL_AXES", out);
}

void repro_write_c(FILE *out, const struct finding *finding) {
  const struct call *call = finding->origin == ORIGIN_BIRTH ? call_of(finding) : NULL;
  const struct operand_facts *output = &finding->output.facts;
  fputs("/* Runs an op on the operands with which it went NaN or Inf. Written by tfc repro.\n"
        " *   cc repro.c $(pkg-config --cflags --libs tfc) -lm -o repro && ./repro */\n",
        out);
  fprintf(out, "%sint main(void) {\n", repro_runtime);
  for (uint32_t i = 0; call && i < call->inputs; i++)
    write_load(out, TEXT_OF(text_addf, "input%" PRIu32, i), &finding->inputs[i].facts);
  if (!call)
    write_load(out, "output", output);
  else
    fprintf(out, "  tfc_tensor *output = tfc_%s(input0", finding->op);
  for (uint32_t i = 1; call && i < call->inputs; i++)
    fprintf(out, ", input%" PRIu32, i);
  if (call && call->last == A_SCALAR)
    fprintf(out, isfinite(finding->scalars[0]) ? ", %.17g" : ", atof(\"%f\")", finding->scalars[0]);
  else if (call && call->last == AN_AXIS)
    write_axis(out, &finding->inputs[0].facts, output);
  else if (call && call->last != NO_MORE)
    fprintf(out, ", %s", call->last == A_TYPE ? type_constant(output->dtype) : "-1");
  fprintf(out, "%s  return show(output, %" PRIu64 ");\n}\n", call ? ");\n" : "",
          shape_elements(output->shape, output->rank));
}
