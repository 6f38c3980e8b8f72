#include "agent/tensor/scan.h"

#include <stdatomic.h>
#include <string.h>

/* Strided numbers are packed this many at a time, and a search skips as many at once. */
#define BATCH 256
#define DENSE_BLOCK_BYTES (128 << 10)
#define LEAST_SHARED_BYTES (256 << 10)

static const struct scan_kernels *_Atomic chosen_kernels;

void scan_use_kernels(const struct scan_kernels *kernels) {
  atomic_store_explicit(&chosen_kernels, kernels, memory_order_relaxed);
}

const struct scan_kernels *scan_kernels(void) {
  const struct scan_kernels *kernels = atomic_load_explicit(&chosen_kernels, memory_order_relaxed);
  if (!kernels) {
    for (kernels = scan_kernel_sets; !kernels->usable();)
      kernels++;
    scan_use_kernels(kernels);
  }
  return kernels;
}

ALWAYS_INLINE void pack_sized(char *to, const char *from, int64_t count, int64_t stride,
                              size_t size) {
  for (int64_t i = 0; i < count; i++)
    memcpy(to + i * size, from + i * stride, size);
}

static void pack(char *to, const char *from, int64_t count, int64_t stride, size_t size) {
  if (stride == (int64_t)size)
    memcpy(to, from, count * size);
  else if (size == 2)
    pack_sized(to, from, count, stride, 2);
  else if (size == 4)
    pack_sized(to, from, count, stride, 4);
  else if (size == 8)
    pack_sized(to, from, count, stride, 8);
  else
    pack_sized(to, from, count, stride, size);
}

/* Hands out a view's numbers as runs of adjacent ones, packing those that are not. */
struct runs {
  struct loop_nest loops;
  int64_t done, size;
  bool finished;
  char packed[BATCH * sizeof(double)];
};

static void runs_start(struct runs *runs, const struct agent_view *view) {
  loops_in_memory(&runs->loops, view);
  runs->size = dtype_info(dtype_info(view->dtype)->part_type)->size;
  runs->done = 0;
  runs->finished = false;
}

static size_t runs_next(struct runs *runs, const char **numbers) {
  if (runs->finished)
    return 0;
  int64_t stride = runs->loops.stride[0], count = runs->loops.length[0] - runs->done;
  *numbers = runs->loops.row + runs->done * stride;
  if (stride != runs->size) {
    count = count < BATCH ? count : BATCH;
    pack(runs->packed, *numbers, count, stride, runs->size);
    *numbers = runs->packed;
  }
  runs->done += count;
  if (runs->done == runs->loops.length[0]) {
    runs->done = 0;
    runs->finished = !loops_next_row(&runs->loops);
  }
  return count;
}

/* For the 8-bit types that have no Inf. */
static void count_without_inf(const char *numbers, size_t count, uint64_t first_bad,
                              struct raw_census *sum) {
  for (size_t i = 0; i < count; i++) {
    uint8_t bits = numbers[i], magnitude = bits & 0x7f;
    if (magnitude >= first_bad || bits == first_bad) {
      sum->nan++;
      continue;
    }
    sum->zero += !magnitude;
    sum->negative += magnitude && bits != magnitude;
    sum->finite_max = magnitude > sum->finite_max ? magnitude : sum->finite_max;
  }
}

static uint64_t count_numbers(const struct agent_view *view, struct raw_census *sum) {
  const struct dtype_info *part = dtype_info(dtype_info(view->dtype)->part_type);
  census_kernel *kernel =
      part->has_inf ? scan_kernels()->census[__builtin_ctz(part->size)] : count_without_inf;
  struct runs runs;
  const char *numbers;
  runs_start(&runs, view);
  for (size_t count; (count = runs_next(&runs, &numbers));)
    kernel(numbers, count, part->first_bad, sum);
  return runs.loops.repeats;
}

void scan_census(const struct agent_view *view, struct census *census) {
  if (view->notes.digest) {
    *census = view->notes.digest->census;
    return;
  }
  const struct dtype_info *info = dtype_info(view->dtype);
  struct raw_census sum = {0};
  uint64_t elements = view_elements(view), repeats = elements ? count_numbers(view, &sum) : 0;
  *census = (struct census){
      .elements = elements * info->parts,
      .nan = sum.nan * repeats,
      .pos_inf = sum.pos_inf * repeats,
      .neg_inf = sum.neg_inf * repeats,
      .zero = sum.zero * repeats,
      .negative = sum.negative * repeats,
      .finite_max = dtype_read(info->part_type, &sum.finite_max),
  };
}

/* float8 fnuz encodes NaN as 0x80, whose magnitude is 0, so the max scan would miss it. */
static bool max_finds_nan(const struct dtype_info *part) {
  return part->first_bad != 0x80;
}

__attribute__((noinline)) static uint64_t strided_max(const struct agent_view *view,
                                                      max_kernel *kernel) {
  struct runs runs;
  const char *numbers;
  uint64_t most = 0;
  runs_start(&runs, view);
  for (size_t count; (count = runs_next(&runs, &numbers));) {
    uint64_t run_most = kernel(numbers, count);
    most = run_most > most ? run_most : most;
  }
  return most;
}

struct dense_scan {
  const char *numbers;
  size_t count, size;
  max_kernel *kernel;
  _Atomic uint64_t most;
};

/* From the end: an op has just written that, so it is still in the cache, and the next op will want
 * the start. */
static void scan_share(void *task, int index, int count) {
  struct dense_scan *scan = task;
  size_t first = scan->count * index / count, block = DENSE_BLOCK_BYTES / scan->size;
  uint64_t most = 0;
  for (size_t end = scan->count * (index + 1) / count, taken; end > first; end -= taken) {
    taken = end - first < block ? end - first : block;
    uint64_t block_most = scan->kernel(scan->numbers + (end - taken) * scan->size, taken);
    most = block_most > most ? block_most : most;
  }
  for (uint64_t seen = 0; most > seen && !atomic_compare_exchange_weak(&scan->most, &seen, most);)
    continue;
}

__attribute__((noinline)) static uint64_t large_max(const struct agent_host *host,
                                                    struct dense_scan *scan) {
  if (!host || !host->share_work || scan->count * scan->size < LEAST_SHARED_BYTES ||
      !host->share_work(scan_share, scan))
    scan_share(scan, 0, 1);
  return scan->most;
}

bool scan_is_finite(const struct agent_view *view, uint32_t *absmax) {
  return scan_output_is_finite(NULL, view, absmax);
}

bool scan_output_is_finite(const struct agent_host *host, const struct agent_view *view,
                           uint32_t *absmax) {
  const struct dtype_info *info = dtype_info(view->dtype), *part = dtype_info(info->part_type);
  max_kernel *kernel = scan_kernels()->max[__builtin_ctz(part->size)];
  uint64_t elements = view_elements(view), most;
  if (!elements) {
    most = 0;
  } else if (!max_finds_nan(part)) {
    struct raw_census sum = {0};
    count_numbers(view, &sum);
    most = sum.nan ? part->first_bad : sum.finite_max;
  } else if (!view_is_row_major(view)) {
    most = strided_max(view, kernel);
  } else if (elements * info->size <= DENSE_BLOCK_BYTES) {
    most = kernel(view->data, elements * info->parts);
  } else {
    most = large_max(
        host, &(struct dense_scan){view->data, elements * info->parts, part->size, kernel, 0});
  }
  if (most >= part->first_bad)
    return false;
  *absmax = dtype_float32_bits(info->part_type, most);
  return true;
}

static double read_worse_part(const struct dtype_info *info, enum dtype dtype,
                              const char *element) {
  double real = dtype_read(dtype, element);
  if (info->parts < 2 || value_class_of(real) == VALUE_NAN)
    return real;
  double imaginary = dtype_read(dtype, element + info->size / 2);
  return value_class_of(imaginary) ? imaginary : real;
}

bool scan_has_element(const struct agent_view *view, const int64_t *index) {
  double value;
  return !view->notes.digest ||
         digest_element(view->notes.digest, view_position_of(view, index), &value);
}

double scan_element(const struct agent_view *view, const int64_t *index) {
  if (view->notes.digest) {
    double value = 0;
    digest_element(view->notes.digest, view_position_of(view, index), &value);
    return value;
  }
  const char *element = (const char *)view->data + view_element_offset(view, index);
  return read_worse_part(dtype_info(view->dtype), view->dtype, element);
}

/* Returns the position of the first match among `count` elements, or `count`. */
static int64_t find_in_batch(const struct agent_view *view, const char *first, int64_t count,
                             int64_t stride, unsigned classes) {
  const struct dtype_info *info = dtype_info(view->dtype), *part = dtype_info(info->part_type);
  if (stride == info->size && max_finds_nan(part)) {
    uint64_t most = scan_kernels()->max[__builtin_ctz(part->size)](first, count * info->parts);
    bool only_inf = most == part->first_bad && part->has_inf && part->size < 8;
    if (most < part->first_bad || (only_inf && classes == VALUE_NAN))
      return count;
  }
  for (int64_t i = 0; i < count; i++)
    for (int half = 0; half < info->parts; half++)
      if (value_class_of(dtype_read(view->dtype, first + i * stride + half * part->size)) & classes)
        return i;
  return count;
}

static bool find_position(const struct agent_view *view, unsigned classes, uint64_t *found) {
  if (!view_elements(view))
    return false;
  struct loop_nest loops;
  loops_in_order(&loops, view);
  int64_t position = 0, stride = loops.stride[0];
  do {
    for (int64_t start = 0; start < loops.length[0]; start += BATCH) {
      int64_t count = loops.length[0] - start < BATCH ? loops.length[0] - start : BATCH;
      int64_t passed = find_in_batch(view, loops.row + start * stride, count, stride, classes);
      position += passed;
      if (passed == count)
        continue;
      *found = position;
      return true;
    }
  } while (loops_next_row(&loops));
  return false;
}

bool scan_find(const struct agent_view *view, unsigned classes, int64_t index[MAX_RANK]) {
  uint64_t position;
  bool is_found = view->notes.digest ? digest_find(view->notes.digest, classes, &position)
                                     : find_position(view, classes, &position);
  if (is_found)
    view_index_at(view, position, index);
  return is_found;
}

void scan_note_census(struct agent_view *view, const struct census *census) {
  uint64_t bits;
  memcpy(&bits, &census->finite_max, sizeof bits);
  view->notes.classes = census_classes(census);
  view->notes.bad_count = census_bad(census);
  view->notes.knowledge = KNOWN_MEASURED;
  view->notes.absmax = dtype_float32_bits(DTYPE_F64, bits);
}

void scan_digest(const struct agent_view *view, struct digest *digest) {
  static const int64_t first[MAX_RANK];
  digest->is_examined = true;
  scan_census(view, &digest->census);
  for (int bit = 0; bit < DIGEST_CLASSES; bit++)
    if (census_classes(&digest->census) >> bit & 1)
      find_position(view, 1U << bit, &digest->first[bit]);
  digest_add_element(digest, 0, scan_element(view, first));
}

void scan_copy(const struct agent_view *view, void *destination) {
  if (!view_elements(view))
    return;
  size_t size = dtype_info(view->dtype)->size;
  if (view->notes.digest) {
    memcpy(destination, view->notes.digest->snapshot, view_elements(view) * size);
    return;
  }
  struct loop_nest loops;
  loops_in_order(&loops, view);
  char *to = destination;
  do {
    pack(to, loops.row, loops.length[0], loops.stride[0], size);
    to += loops.length[0] * size;
  } while (loops_next_row(&loops));
}
