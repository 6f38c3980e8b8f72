#include "report/repro/repro.h"
#include "common/base/log.h"
#include "report/cli/cli.h"
#include "report/export/export.h"
#include "report/read/tensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_STAND_IN_ELEMENTS (1 << 28)

/* Traces before version 4 do not say. */
static const char *host_of(const struct entry *entry) {
  if (is_set(entry->finding.host))
    return entry->finding.host;
  return entry->process->hooks.count ? entry->process->hooks.items->what : "";
}

/* Returns why the op cannot be run again, or NULL. */
static const char *obstacle(const struct entry *entry) {
  const struct finding *finding = &entry->finding;
  static const char not_kept[] = "its operands were not kept; run again with TFC_SAVE_SIZE above "
                                 "their size, and TFC_MAX_SIZE at four times that";
  uint32_t saved = 0, overwritten = 0;
  if (has_word("fused guarded kernel compiled-only raises-uncompiled not-scanned", finding->fault))
    return "it names a whole region and not one op; its hint says how to get the op";
  if (finding->origin == ORIGIN_RECEIVED || finding->origin == ORIGIN_UNWRITTEN ||
      finding->origin == ORIGIN_FILTER)
    return "no op of this process made a bad value, so there is none to run";
  if (finding->origin == ORIGIN_CONSTANT && !is_set(finding->output.file))
    return "the program passed the value in as a number, so no op made it";
  if (finding->origin != ORIGIN_BIRTH)
    return is_set(finding->output.file) ? NULL : not_kept;
  for (uint32_t i = 0; i < finding->input_count; i++) {
    const struct operand_facts *facts = &finding->inputs[i].facts;
    saved += facts->keeping == KEPT_SAVED;
    overwritten += facts->keeping == KEPT_OVERWRITTEN;
    if (facts->keeping == KEPT_NOT && dtype_info(facts->dtype)->size)
      return entry->is_joined || entry->is_from_worker
                 ? "it was born in another process, which saved no operands; run again with "
                   "num_workers=0, or on one rank"
                 : not_kept;
  }
  return overwritten && !saved && !finding->scalar_count
             ? "the op overwrote its input; write it out of place, and run again"
             : NULL;
}

static bool write_array(const char *folder, const char *name, const struct dense *dense) {
  struct npy_file npy;
  struct new_file file;
  if (!npy_encode(&npy, dense) || !export_open(&file, folder, name))
    return false;
  fwrite(npy.header, 1, npy.header_bytes, file.stream);
  fwrite(npy.data, 1, npy.data_bytes, file.stream);
  free(npy.widened);
  return export_close(&file);
}

static void replace_by_float32(struct dense *dense, bool with_ones) {
  uint64_t count = shape_elements(dense->shape, dense->rank);
  float *values = allocate(count * sizeof *values + 1);
  for (uint64_t i = 0; i < count; i++)
    values[i] = with_ones ? 1
                          : (float)dtype_read(dense->dtype, (const char *)dense->data +
                                                                i * dtype_info(dense->dtype)->size);
  free((void *)dense->data);
  dense->data = values;
  dense->dtype = DTYPE_F32;
}

static bool copy_operand(const struct entry *entry, const struct finding_operand *operand,
                         const char *folder, const char *name) {
  char run_folder[PATH_MAX];
  struct dense dense = {.rank = operand->facts.rank};
  memcpy(dense.shape, operand->facts.shape, sizeof dense.shape);
  copy_string(run_folder, base_name(entry->process->folder) - entry->process->folder,
              entry->process->folder);
  if (operand->facts.keeping == KEPT_OVERWRITTEN &&
      shape_elements(dense.shape, dense.rank) <= MAX_STAND_IN_ELEMENTS) {
    replace_by_float32(&dense, true);
  } else if (!is_set(operand->file)) {
    return true;
  } else if (!tensor_read_file(&dense, run_folder, operand->file)) {
    cli_error("cannot read %s; copy the whole run folder",
              TEXT_OF(text_add_escaped, operand->file));
    return false;
  }
  if (dense.dtype == DTYPE_F16)
    replace_by_float32(&dense, false);
  bool is_written = write_array(folder, name, &dense);
  free((void *)dense.data);
  return is_written;
}

static int write_repro(const struct entry *entry, const char *folder) {
  const struct finding *finding = &entry->finding;
  bool is_c = !strcmp(host_of(entry), "runtime");
  const char *why = obstacle(entry), *name = is_c ? "repro.c" : "repro.py";
  struct new_file file;
  if (!why && is_c && !repro_knows_runtime_op(finding))
    why = "the runtime has no public function for this op; its operands are in the run folder";
  if (why)
    return cli_error("this finding cannot be run again: %s", why);
  for (uint32_t i = 0; i < finding->input_count; i++)
    if (!copy_operand(entry, &finding->inputs[i], folder,
                      TEXT_OF(text_addf, "input%" PRIu32 ".npy", i)))
      return EXIT_BAD_INPUT;
  if (!copy_operand(entry, &finding->output, folder, "output.npy") ||
      !export_open(&file, folder, name))
    return EXIT_BAD_INPUT;
  if (is_c)
    repro_write_c(file.stream, finding);
  else
    repro_write_python(file.stream, finding, host_of(entry));
  if (!export_close(&file))
    return EXIT_BAD_INPUT;
  log_message(LOG_INFO, "wrote %s/%s and its data: %s", folder, name,
              TEXT_OF(text_add_headline, finding));
  return EXIT_DONE;
}

int verb_repro(int argc, char **argv) {
  const char *folder = "tfc-repro", *which = NULL, *launch = NULL;
  const struct cli_option options[] = {
      {"output", "DIR", "the folder to write (tfc-repro)", &folder, 'o'},
      {"finding", "N", "which finding, in the order of tfc report (1)", &which, 0},
      CLI_RUN_ID_OPTION(&launch),
      {0}};
  struct cli_verb verb = {"repro", "[FLAGS] [FOLDER]",
                          "Writes a script that runs a finding's op on its saved operands, and "
                          "needs only the framework.",
                          options, .most_operands = 1};
  int status;
  uint64_t number = 1;
  struct run run;
  struct summary summary;
  if (!cli_parse(&verb, argc, argv, &status))
    return status;
  if (!cli_count("finding", which, UINT32_MAX, &number) ||
      !run_open(&run, verb.operands[0], launch, (struct process_reading){.skips_ops = true}))
    return EXIT_BAD_INPUT;
  summary_make(&summary, &run);
  if (number && number <= summary.findings.count)
    status = write_repro(summary.findings.items[number - 1], folder);
  else
    status = cli_error("%s has %s; `tfc report` lists what it has", run.folder,
                       TEXT_OF(text_add_counted, summary.findings.count, "finding"));
  summary_free(&summary);
  run_free(&run);
  return status;
}
