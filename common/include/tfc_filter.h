/* A tensor filter of your own, for TFC_FILTER, TFC_WATCH and `tfc debug`.
 *
 *   cc -shared -fPIC -I PATH/TO/THIS/FOLDER mine.c -o mine.so
 *   TFC_FILTER='op ~ "relu" && plugin("./mine.so")'
 *
 * `plugin("./mine.so", "other")` calls a function of another name. */
#ifndef TFC_FILTER_H
#define TFC_FILTER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It lasts until the filter returns. No string is NULL. Later releases only add to its end. */
typedef struct tfc_filter_tensor {
  const char *name;  /* "loss/log" */
  const char *op;    /* "aten::log" */
  const char *phase; /* "input", "forward", "backward" or "optimizer" */
  const char *dtype; /* "float32" */
  uint64_t step;
  uint32_t rank;
  const int64_t *shape;
  uint64_t size; /* the count of numbers, of which a complex element has two */
  /* Number `position`, in row-major order. Past the end it gives NaN. */
  double (*at)(const struct tfc_filter_tensor *tensor, uint64_t position);
} tfc_filter_tensor;

/* Returns non-zero if the tensor passes. It runs inside the watched program, perhaps on several
 * threads at once, and must not run ops of the framework. */
__attribute__((visibility("default"))) int tfc_filter(const tfc_filter_tensor *tensor);

#ifdef __cplusplus
}
#endif

#endif
