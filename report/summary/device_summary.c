#include "report/summary/device_summary.h"

#include "common/base/memo.h"

#include <stdlib.h>
#include <string.h>

static int compare_places(const void *left, const void *right) {
  const struct device_total_record *a = left, *b = right;
  int order = COMPARE(b->device_ns, a->device_ns);
  order = order ? order : COMPARE(b->calls, a->calls);
  return order ? order : COMPARE(a->site, b->site);
}

static void add_counts(struct device_total_record *sum, const struct device_total_record *total) {
  sum->calls += total->calls;
  sum->bytes += total->bytes;
  sum->timed += total->timed;
  sum->device_ns += total->device_ns;
}

/* Stacks that lead to one line make one place. */
static uint64_t key_of(struct process *process, const struct device_total_record *total) {
  const struct frame *source = process_source(process, total->site);
  uint64_t key = hash_combine(total->kind, (uint64_t)total->name << 32 | total->op);
  if (!frame_has_place(source))
    return key;
  const char *file = is_set(source->file) ? source->file : source->module;
  return hash_combine(hash_combine(key, hash_bytes(file, strlen(file))),
                      is_set(source->file) ? source->line : source->offset);
}

struct keyed {
  uint64_t key;
  const struct device_total_record *total;
};

static int compare_keys(const void *a, const void *b) {
  return COMPARE(((const struct keyed *)a)->key, ((const struct keyed *)b)->key);
}

bool device_summary_make(struct device_summary *summary, struct process *process) {
  LIST(struct keyed) keyed = {0};
  *summary = (struct device_summary){0};
  LIST_EACH (total, process->device_totals) {
    if (!total->calls && !total->timed)
      continue;
    bool is_scan = is_scan_kernel(process_name(process, total->name));
    add_counts(is_scan ? &summary->scans : &summary->of_kind[total->kind], total);
    if (!is_scan)
      *LIST_ADD(keyed) = (struct keyed){key_of(process, total), total};
  }
  LIST_SORT(keyed, compare_keys);
  for (size_t i = 0; i < keyed.count; i++)
    if (i && keyed.items[i].key == keyed.items[i - 1].key)
      add_counts(&summary->places.items[summary->places.count - 1], keyed.items[i].total);
    else
      *LIST_ADD(summary->places) = *keyed.items[i].total;
  free(keyed.items);
  LIST_SORT(summary->places, compare_places);
  return summary->places.count;
}
