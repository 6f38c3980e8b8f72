/* The scan on a device against the one on the CPU, on seeded random views. */
#include "agent/device/backend.h"
#include "agent/tensor/scan.h"
#include "tests/cuda/gpu.h"
#include "tests/support/cmocka.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RANK 3
#define POOL_BYTES (24 << 20)
#define MAX_ORDERS 130 /* more than one launch takes */

static char *host_pool, *device_pool;
static size_t pool_used;

static int64_t below(int64_t limit) {
  return limit ? random() % limit : 0;
}

/* The same tensor in both memories. */
struct twin {
  struct agent_view host, device;
  struct digest digest;
  int64_t shape[RANK], strides[RANK];
};

static int64_t choose_strides(struct twin *x, int64_t *first) {
  int style = (int)below(4), lanes = 16 / dtype_info(x->host.dtype)->size;
  int64_t extent = 1;
  for (uint32_t turn = 0; turn < x->host.rank; turn++) {
    uint32_t axis = style == 1 ? turn : x->host.rank - 1 - turn;
    int64_t stride = style == 2 && turn ? (extent / lanes + 1) * lanes
                     : style == 3       ? extent * below(3)
                                        : extent;
    int64_t reach = (x->shape[axis] - 1) * stride;
    bool is_reversed = style == 3 && below(3) == 0;
    x->strides[axis] = is_reversed ? -stride : stride;
    extent += reach;
    *first += is_reversed ? reach : 0;
  }
  return extent;
}

static void set_number(const struct twin *x, uint64_t number, bool is_finite) {
  const struct dtype_info *type = dtype_info(x->host.dtype), *part = dtype_info(type->part_type);
  uint64_t noise = (uint64_t)random() << 33 ^ (uint64_t)random() << 16 ^ random();
  uint64_t sign = noise & (uint64_t)1 << (8 * part->size - 1);
  uint64_t bits = is_finite ? below(8) ? noise % part->first_bad : 0
                            : part->first_bad + (part->has_inf && below(2));
  if (bits || part->first_bad != 0x80)
    bits |= sign;
  int64_t index[MAX_RANK];
  view_index_at(&x->host, number / type->parts, index);
  char *element = (char *)x->host.data + view_element_offset(&x->host, index);
  memcpy(element + number % type->parts * part->size, &bits, part->size);
}

/* What the view does not reach is NaN. */
static void make_twin(struct twin *x, enum dtype dtype, uint32_t rank, int faults) {
  const struct dtype_info *type = dtype_info(dtype);
  x->host =
      (struct agent_view){.shape = x->shape, .strides = x->strides, .rank = rank, .dtype = dtype};
  int64_t first = 0, extent = choose_strides(x, &first), margin = below(2) * below(8);
  size_t bytes = ((extent + margin) * type->size / 16 + 2) * 16;
  assert_true(pool_used + bytes <= POOL_BYTES);
  memset(host_pool + pool_used, dtype_info(type->part_type)->first_bad == 0x80 ? 0x80 : 0xff,
         bytes);
  size_t start = pool_used + (margin + first) * type->size;
  pool_used += bytes;
  x->host.data = host_pool + start;
  uint64_t numbers = view_elements(&x->host) * type->parts;
  for (uint64_t i = 0; i < numbers; i++)
    set_number(x, i, true);
  while (faults--)
    set_number(x, below(3) ? (uint64_t)below((int64_t)numbers) : numbers - 1, false);
  x->digest = (struct digest){0};
  x->device = x->host;
  x->device.data = device_pool + start;
  x->device.device = DEVICE_CUDA;
  x->device.stream = gpu_start();
  x->device.notes.digest = &x->digest;
}

static void make_pair(struct twin *subject, struct twin *operand, int64_t longest) {
  enum dtype dtype = DTYPE_F16 + below(DTYPE_F8_E4M3FNUZ);
  uint32_t rank = below(RANK + 1), long_axis = rank ? below(rank) : 0, own_rank = below(rank + 1);
  for (uint32_t axis = 0; axis < rank; axis++)
    subject->shape[axis] = axis != long_axis ? 1 + below(3)
                           : below(2)        ? 1 + below(longest)
                                             : 16 * (1 + below(longest / 16));
  for (uint32_t axis = 0; axis < own_rank; axis++)
    operand->shape[axis] = below(4) ? subject->shape[rank - own_rank + axis] : 1;
  make_twin(subject, dtype, rank, (int)(below(2) * (1 + below(3))));
  make_twin(operand, below(2) ? dtype : DTYPE_F32, own_rank, below(4) == 0);
}

static void assert_same_number(double a, double b) {
  assert_true(a == b || (isnan(a) && isnan(b)));
}

static size_t snapshots_seen, operands_seen;

static void compare_examined(const struct twin *x) {
  struct census expected;
  int64_t wanted[MAX_RANK], found[MAX_RANK];
  assert_true(view_is_readable(&x->device));
  scan_census(&x->host, &expected);
  assert_memory_equal(&x->digest.census, &expected, sizeof expected);
  for (unsigned kind = VALUE_NAN; kind <= VALUE_NEG_INF; kind *= 2)
    if (scan_find(&x->host, kind, wanted)) {
      assert_true(scan_find(&x->device, kind, found));
      assert_memory_equal(found, wanted, x->host.rank * sizeof *found);
    }
  if (!scan_can_copy(&x->device))
    return;
  size_t bytes = view_elements(&x->host) * dtype_info(x->host.dtype)->size;
  void *elements = malloc(bytes);
  scan_copy(&x->host, elements);
  assert_memory_equal(x->digest.snapshot, elements, bytes);
  free(elements);
  snapshots_seen++;
}

static void compare(const struct twin *subject, const struct twin *operand) {
  uint32_t absmax;
  int64_t index[MAX_RANK], own[MAX_RANK];
  assert_int_equal(subject->device.notes.knowledge, KNOWN_MEASURED);
  if (scan_is_finite(&subject->host, &absmax)) {
    assert_int_equal(subject->device.notes.classes, 0);
    /* A float64's maximum is promised to 21 bits. */
    uint32_t slack = dtype_info(subject->host.dtype)->part_type == DTYPE_F64 ? 7 : 0;
    assert_in_range(subject->device.notes.absmax, absmax > slack ? absmax - slack : 0,
                    absmax + slack);
    return;
  }
  compare_examined(subject);
  compare_examined(operand);
  if (dtype_info(subject->host.dtype)->parts == 2)
    return;
  scan_find(&subject->host, VALUE_NAN | VALUE_INF, index);
  view_broadcast_index(&subject->host, index, &operand->host, own);
  assert_true(scan_has_element(&operand->device, own));
  assert_same_number(scan_element(&operand->device, own), scan_element(&operand->host, own));
  operands_seen++;
}

static void run_batch(uint32_t count, int64_t longest) {
  static struct twin subjects[MAX_ORDERS], operands[MAX_ORDERS];
  static struct scan_order orders[MAX_ORDERS];
  struct scan_batch batch = {.orders = orders, .order_count = count, .slot_count = 2 * count};
  pool_used = 0;
  for (uint32_t i = 0; i < count; i++) {
    make_pair(&subjects[i], &operands[i], longest);
    orders[i] =
        (struct scan_order){&subjects[i].device,    {&operands[i].device},        1,
                            .is_elementwise = true, .is_thorough = below(4) == 0, .may_keep = true};
  }
  gpu_write(device_pool, host_pool, pool_used);
  assert_true(cuda_backend.open(&batch, &subjects->device) && cuda_backend.reserve(&batch));
  cuda_backend.launch(&batch);
  MUST(cuStreamSynchronize(gpu_start()));
  assert_true(cuda_backend.poll(&batch));
  cuda_backend.read(&batch);
  for (uint32_t i = 0; i < count; i++)
    compare(&subjects[i], &operands[i]);
  cuda_backend.release(&batch);
}

TEST(single_tensors) {
  snapshots_seen = operands_seen = 0;
  for (int trial = 0; trial < 1500; trial++)
    run_batch(1, 300);
  assert_true(snapshots_seen > 500 && operands_seen > 300);
}

TEST(tensors_that_take_many_blocks) {
  for (int trial = 0; trial < 60; trial++)
    run_batch(1 + below(2), 30000);
}

/* These go round the ring of slots. */
TEST(many_tensors_at_once) {
  for (int trial = 0; trial < 140; trial++)
    run_batch(MAX_ORDERS - below(20), trial % 10 ? 40 : 1500);
}

TEST(fetching_leaves_a_capture_whole) {
  CUstream other;
  CUgraph graph;
  char byte = 0;
  struct agent_view view = {.device = DEVICE_CUDA, .stream = gpu_start()};
  gpu_write(device_pool, "x", 1);
  MUST(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
  MUST(cuStreamBeginCapture(other, CU_STREAM_CAPTURE_MODE_GLOBAL));
  assert_true(cuda_backend.fetch(&view, device_pool, &byte, 1));
  assert_int_equal(cuStreamEndCapture(other, &graph), CUDA_SUCCESS);
  assert_int_equal(byte, 'x');
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(single_tensors), cmocka_unit_test(tensors_that_take_many_blocks),
      cmocka_unit_test(many_tensors_at_once), cmocka_unit_test(fetching_leaves_a_capture_whole)};
  host_pool = malloc(POOL_BYTES);
  device_pool = gpu_allocate(POOL_BYTES);
  srandom(1);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
