/* Attaches to NVTX as Nsight Systems does, and prints each range. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int push(const char *label) {
  return fprintf(stderr, "nvtx push %s\n", label);
}

static int pop(void) {
  return fputs("nvtx pop\n", stderr);
}

static nvtxRangeId_t start(const char *label) {
  return fprintf(stderr, "nvtx start %s\n", label);
}

static void end(nvtxRangeId_t range) {
  (void)range;
  fputs("nvtx end\n", stderr);
}

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get) {
  const NvtxExportTableCallbacks *callbacks = get(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable table;
  unsigned size;
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)(void *)push;
  *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)(void *)pop;
  *table[NVTX_CBID_CORE_RangeStartA] = (NvtxFunctionPointer)(void *)start;
  *table[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer)(void *)end;
  return 1;
}
