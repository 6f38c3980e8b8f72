#include "runtime/cuda/products.h"

#include "runtime/core/matrix.h"
#include "runtime/cuda/launch.h"

#include <cublas_v2.h>
#include <dlfcn.h>

/* A convolution takes as many images at once as fit this much of a patch matrix. */
#define PATCH_FLOATS (16 << 20)

#define BLAS_FUNCTIONS(X) X(cublasCreate_v2) X(cublasSetStream_v2) X(cublasSgemmStridedBatched)

static struct { BLAS_FUNCTIONS(DECLARE_POINTER) } blas;
static bool has_blas;

static void load_blas(void) {
  static const char *const names[] = {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11"};
  void *library = NULL;
  for (size_t i = 0; !library && i < sizeof names / sizeof *names; i++)
    library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
  has_blas = library;
#define BIND(name) has_blas = has_blas && (blas.name = dlsym(library, #name));
  BLAS_FUNCTIONS(BIND)
}

/* `batch` row-major matrices, `stride` apart. */
typedef struct matrices {
  const float *data;
  int64_t pitch;
  bool transposed;
  int64_t stride;
} matrices;

typedef struct product {
  int64_t m, n, k, batch;
  matrices a, b;
  float *c;
  bool accumulates;
} product;

static cublasStatus_t multiply_on(stream *own, const product *p) {
  cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
  if (!own->blas && !(status = blas.cublasCreate_v2((cublasHandle_t *)&own->blas)))
    status = blas.cublasSetStream_v2(own->blas, own->handle);
  if (status)
    return status;
  /* cuBLAS is column-major, where the same memory holds the transposes: C' = B'A'. */
  const float one = 1, kept = p->accumulates;
  return blas.cublasSgemmStridedBatched(own->blas, p->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                                        p->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, (int)p->n,
                                        (int)p->m, (int)p->k, &one, p->b.data, (int)p->b.pitch,
                                        p->b.stride, p->a.data, (int)p->a.pitch, p->a.stride, &kept,
                                        p->c, (int)p->n, p->m * p->n, (int)p->batch);
}

static tfc_status multiply(product p) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_blas);
  if (!has_blas)
    return backend_fail(TFC_ERROR_DEVICE, "cuBLAS 11, 12 or 13 is missing; install it, or add the "
                                          "CUDA toolkit's lib64 to LD_LIBRARY_PATH");
  stream *own = stream_of_op();
  pthread_mutex_lock(&own->lock);
  cublasStatus_t status = multiply_on(own, &p);
  pthread_mutex_unlock(&own->lock);
  return status ? backend_fail(TFC_ERROR_DEVICE, "cuBLAS failed with status %d", (int)status)
                : TFC_OK;
}

static matrices matrices_from(const tfc_operand *x, const tfc_operand *output, int64_t index) {
  matrix_form form = matrix_form_of(x->rank, x->shape, x->strides);
  int64_t first = offset_of_matrix(x, output, index);
  return (matrices){(const float *)x->data + first, form.pitch, form.transposed,
                    offset_of_matrix(x, output, index + 1) - first};
}

static bool continues(matrices run, int64_t length, const tfc_operand *x, const tfc_operand *output,
                      int64_t index) {
  int64_t expected = run.data - (const float *)x->data + length * run.stride;
  return run.stride >= 0 && offset_of_matrix(x, output, index) == expected;
}

/* One call covers each run of matrices that are evenly spaced in both operands. */
tfc_status cuda_matmul(const tfc_call *call) {
  const tfc_operand *a = &call->inputs[0], *b = &call->inputs[1], *output = &call->outputs[0];
  product p = {.m = a->shape[a->rank - 2], .n = b->shape[b->rank - 1], .k = a->shape[a->rank - 1]};
  if (!p.k || !count_of(output))
    return zero_output(call);
  for (int64_t index = 0, total = count_of(output) / (p.m * p.n); index < total; index += p.batch) {
    p.a = matrices_from(a, output, index);
    p.b = matrices_from(b, output, index);
    p.c = (float *)output->data + index * p.m * p.n;
    for (p.batch = 1; index + p.batch < total && p.batch < INT_MAX &&
                      continues(p.a, p.batch, a, output, index + p.batch) &&
                      continues(p.b, p.batch, b, output, index + p.batch);)
      p.batch++;
    if (p.batch == 1)
      p.a.stride = p.b.stride = 0;
    TRY(multiply(p));
  }
  return TFC_OK;
}

/* Some consecutive images of a convolution, and their rows of the patch matrix. */
typedef struct chunk {
  kernel_arguments job;
  float *images, *features, *patches;
  int64_t image_floats, pixels, patch_size, filters;
} chunk;

typedef tfc_status chunk_fn(const tfc_call *call, chunk *part);

static tfc_status for_each_chunk(const tfc_call *call, const tfc_operand *images,
                                 const tfc_operand *features, chunk_fn *process) {
  window w = attributes_of(call)->window;
  chunk part = {.job = arguments_of(call),
                .patch_size = w.rows * w.columns * images->shape[3],
                .filters = features->shape[3]};
  part.job.extra.images = image_sizes_of(images, features);
  int64_t total = images->shape[0], pixels_each = features->shape[1] * features->shape[2];
  if (!total)
    return TFC_OK;
  int64_t floats_each = count_of(images) / total;
  int64_t at_once = smaller(total, PATCH_FLOATS / (pixels_each * part.patch_size) + 1);
  storage *patches;
  TRY(stream_borrow(at_once * pixels_each * part.patch_size, &patches));
  part.patches = patches->data;
  tfc_status status = TFC_OK;
  for (int64_t first = 0; first < total && status == TFC_OK; first += at_once) {
    int64_t count = smaller(at_once, total - first);
    part.images = (float *)images->data + first * floats_each;
    part.features = (float *)features->data + first * pixels_each * part.filters;
    part.image_floats = count * floats_each;
    part.pixels = count * pixels_each;
    status = process(call, &part);
  }
  storage_give_back(patches);
  return status;
}

static tfc_status gather_patches(chunk *part) {
  part->job.inputs[0] = part->images;
  part->job.outputs[0] = part->patches;
  part->job.count = part->pixels * part->patch_size;
  return launch_items(KERNEL_gather_patches, &part->job);
}

static tfc_status forward_chunk(const tfc_call *call, chunk *part) {
  TRY(gather_patches(part));
  return multiply((product){part->pixels, part->filters, part->patch_size, 1,
                            .a = {.data = part->patches, .pitch = part->patch_size},
                            .b = {.data = call->inputs[1].data, .pitch = part->filters},
                            .c = part->features, .accumulates = true});
}

static tfc_status input_gradient_chunk(const tfc_call *call, chunk *part) {
  TRY(multiply((product){part->pixels, part->patch_size, part->filters, 1,
                         .a = {.data = part->features, .pitch = part->filters},
                         .b = {call->inputs[1].data, part->filters, .transposed = true},
                         .c = part->patches}));
  part->job.inputs[0] = part->patches;
  part->job.outputs[0] = part->images;
  part->job.count = part->image_floats;
  return launch_items(KERNEL_scatter_patches, &part->job);
}

static tfc_status weight_gradient_chunk(const tfc_call *call, chunk *part) {
  TRY(gather_patches(part));
  return multiply((product){part->patch_size, part->filters, part->pixels, 1,
                            .a = {part->patches, part->patch_size, .transposed = true},
                            .b = {.data = part->features, .pitch = part->filters},
                            .c = call->outputs[0].data, .accumulates = true});
}

tfc_status cuda_conv2d(const tfc_call *call) {
  kernel_arguments bias = arguments_of(call);
  bias.inputs[0] = call->inputs[2].data;
  broadcast_inputs(&bias, &call->inputs[2], 1, &call->outputs[0]);
  TRY(launch_items(OP_copy, &bias));
  return for_each_chunk(call, &call->inputs[0], &call->outputs[0], forward_chunk);
}

tfc_status cuda_conv2d_backward_input(const tfc_call *call) {
  return for_each_chunk(call, &call->outputs[0], &call->inputs[0], input_gradient_chunk);
}

tfc_status cuda_conv2d_backward_weight(const tfc_call *call) {
  TRY(zero_output(call));
  return for_each_chunk(call, &call->inputs[1], &call->inputs[0], weight_gradient_chunk);
}
