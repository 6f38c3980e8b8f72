#include "hooks/blas/op.h"

#include "agent/api/device.h"
#include "agent/api/process.h"
#include "hooks/kit/deferred.h"
#include "hooks/kit/sites.h"
#include "hooks/linking/lookup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PRODUCTS 65536
#define MAX_TRIANGLE_BYTES (64 << 20)
#define VIEWS_PER_PRODUCT 4

static const struct agent_host host = {"blas", .native_sites = true, .is_library = true,
                                       .copies_unseen = true};

struct geometry {
  int64_t shape[3], strides[3];
};

/* Views of the inputs, then of the outputs. */
struct operands {
  const struct blas_function *function;
  struct product *products;
  struct agent_view *views;
  struct geometry *geometries;
  size_t count;
  uint64_t generation;
};

/* Code that cannot be seen writes this memory between calls, so each sees it afresh, as part of a
 * storage of unknown size. */
static void add_view(struct operands *operands, const struct product *product,
                     const struct matrix *matrix, uint32_t flags) {
  struct geometry *geometry = &operands->geometries[operands->count];
  *geometry = (struct geometry){{product->batch, matrix->rows, matrix->columns},
                                {matrix->batch_stride, matrix->row_stride, matrix->column_stride}};
  bool is_single = product->batch == 1;
  operands->views[operands->count++] =
      (struct agent_view){.data = matrix->data,
                          .shape = geometry->shape + is_single,
                          .strides = geometry->strides + is_single,
                          .storage = {(uintptr_t)matrix->data, operands->generation, UINT64_MAX},
                          .offset = UINT64_MAX / 2, /* a vector may run backwards */
                          .rank = 3 - is_single - !matrix->columns,
                          .dtype = operands->function->dtype,
                          .flags = flags,
                          .group = (uint32_t)(product - operands->products) + 1};
}

/* The other triangle of syrk's result may hold anything, so a copy with zeros there stands for it.
 * Of a very large one only the diagonal is read, which bounds the rest of a real a * a'. */
struct stand_in {
  struct matrix original;
  char *copy;
};

static struct stand_in stand_in_for(struct matrix *matrix, size_t size) {
  struct stand_in stand_in = {*matrix, NULL};
  size_t side = matrix->rows;
  if (side <= MAX_TRIANGLE_BYTES / size / side)
    stand_in.copy = agent_needs(calloc(side * side, size));
  if (!stand_in.copy) {
    matrix->row_stride += matrix->column_stride;
    matrix->columns = 0;
    return stand_in;
  }
  matrix->data = stand_in.copy;
  *(matrix->column_stride == 1 ? &matrix->row_stride : &matrix->column_stride) = matrix->rows;
  return stand_in;
}

static void copy_triangle(const struct stand_in *stand_in, enum triangle triangle, size_t size) {
  const struct matrix *from = &stand_in->original;
  bool has_dense_rows = from->column_stride == 1;
  size_t side = from->rows, pitch = has_dense_rows ? from->row_stride : from->column_stride;
  bool starts_at_diagonal = has_dense_rows == (triangle == TRIANGLE_UPPER);
  for (size_t line = 0; stand_in->copy && line < side; line++) {
    size_t start = starts_at_diagonal ? line : 0, end = starts_at_diagonal ? side : line + 1;
    memcpy(stand_in->copy + (line * side + start) * size,
           from->data + (line * pitch + start) * size, (end - start) * size);
  }
}

static struct agent_op describe(struct operands *operands, size_t count, const void *caller) {
  const struct product *end = operands->products + count;
  for (const struct product *product = operands->products; product < end; product++) {
    if (!product->alpha.is_zero)
      add_view(operands, product, &product->a, 0);
    if (!product->alpha.is_zero && product->b.data)
      add_view(operands, product, &product->b, 0);
    if (!product->beta.is_zero)
      add_view(operands, product, &product->c, AGENT_VIEW_MUTABLE);
  }
  size_t input_count = operands->count;
  for (const struct product *product = operands->products; product < end; product++)
    add_view(operands, product, &product->c, AGENT_VIEW_RESULT | AGENT_VIEW_IF_BORN);
  agent_site script = python_site();
  return (struct agent_op){
      .host = &host,
      .type = {agent_name_of(operands->function->name), AGENT_FAMILY_MATMUL, 0},
      .phase = PHASE_FORWARD,
      .site = script ? script : agent_site_of_address(caller),
      .inputs = operands->views,
      .input_count = input_count,
      .outputs = operands->views + input_count};
}

/* A thread that runs neither ops nor Python may be in a pool, working for an op on another. */
static bool is_part_of_an_op(const void *caller) {
  struct python_frame frame;
  if (agent_op_in_flight() || agent_is_at_work())
    return true;
  if (!agent_has_framework() || agent_thread_has_run_op() || python_innermost_frame(&frame))
    return false;
  if (!is_in_framework(caller))
    agent_unwatched("BLAS calls on threads that run none of the framework's ops",
                    "a bad value is found when an op reads it");
  return true;
}

static void *make_room(struct operands *operands, const struct blas_call *call, size_t count) {
  size_t view_count = count * VIEWS_PER_PRODUCT;
  struct product *block = NULL;
  if (count <= MAX_PRODUCTS)
    block = malloc(count * sizeof *block +
                   view_count * (sizeof *operands->views + sizeof *operands->geometries));
  if (!block) {
    agent_unwatched("a very large batch of BLAS products", "split it into 65,536 or fewer");
    return NULL;
  }
  operands->products = block;
  operands->views = (struct agent_view *)(block + count);
  operands->geometries = (struct geometry *)(operands->views + view_count);
  call_read_products(call, block, count);
  return block;
}

void blas_watch(const struct blas_call *call, const void *caller,
                void (*perform)(const struct blas_call *call, void *real), void *real) {
  static _Atomic uint64_t calls;
  struct product first;
  struct agent_view views[VIEWS_PER_PRODUCT];
  struct geometry geometries[VIEWS_PER_PRODUCT];
  struct operands operands = {call->function, &first, views, geometries, 0, 0};
  int saved_errno = errno;
  size_t count = is_part_of_an_op(caller) ? 0 : call_read_products(call, &first, 1);
  void *block = count > 1 ? make_room(&operands, call, count) : NULL;
  if (!count || (count > 1 && !block)) {
    errno = saved_errno;
    perform(call, real);
    return;
  }
  size_t size = dtype_info(call->function->dtype)->size;
  struct stand_in stand_in = first.triangle ? stand_in_for(&first.c, size) : (struct stand_in){0};
  if (!first.beta.is_zero)
    copy_triangle(&stand_in, first.triangle, size);
  operands.generation = ++calls;
  struct agent_op op = describe(&operands, count, caller);
  double scalars[] = {first.alpha.real, first.beta.real};
  op.scalars = scalars;
  op.scalar_count = ARRAY_LENGTH(scalars);

  errno = saved_errno;
  agent_op_begin(&op);
  perform(call, real);
  copy_triangle(&stand_in, first.triangle, size);
  op.output_count = count;
  enum agent_action action = agent_op_end(&op);
  for (size_t i = 0; i < operands.count; i++)
    agent_forget(&operands.views[i].storage);
  free(stand_in.copy);
  free(block);
  if (action == AGENT_STOP && !python_raise_if_main_thread(agent_stop_message()))
    agent_stop_process();
}
