/* What a process asked of its GPUs. */
#ifndef REPORT_SUMMARY_DEVICE_SUMMARY_H
#define REPORT_SUMMARY_DEVICE_SUMMARY_H

#include "report/read/process.h"

struct device_summary {
  struct device_total_record of_kind[DEVICE_RELEASE + 1]; /* only the counts are set */
  struct device_total_record scans;        /* the agent's own kernels, which only CUPTI sees */
  LIST(struct device_total_record) places; /* by time on the device, then by calls */
};

static inline bool is_scan_kernel(const char *name) {
  return starts_with(name, "tfc_agent_scan");
}

/* Returns false if there is nothing to tell. Free `places.items` afterwards. */
bool device_summary_make(struct device_summary *summary, struct process *process);

#endif
