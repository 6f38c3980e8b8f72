#include "report/device_summary.h"

#include <stdlib.h>

#define SCAN_KERNEL_PREFIX "tfc_agent_scan"

static int compare_places(const void *left, const void *right) {
  const struct device_total_record *a = left, *b = right;
  int order = COMPARE(b->device_ns, a->device_ns);
  order = order ? order : COMPARE(b->calls, a->calls);
  return order ? order : COMPARE(a->site, b->site);
}

bool device_summary_make(struct device_summary *summary, const struct process *process) {
  *summary = (struct device_summary){0};
  LIST_EACH (total, process->device_totals) {
    if (!total->calls && !total->timed)
      continue;
    bool is_scan = starts_with(process_name(process, total->name), SCAN_KERNEL_PREFIX);
    struct device_total_record *sum = is_scan ? &summary->scans : &summary->of_kind[total->kind];
    sum->calls += total->calls, sum->bytes += total->bytes;
    sum->timed += total->timed, sum->device_ns += total->device_ns;
    if (!is_scan)
      *LIST_ADD(summary->places) = *total;
  }
  LIST_SORT(summary->places, compare_places);
  return summary->places.count;
}
