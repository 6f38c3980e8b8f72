/* Passes a [batch, units] tensor in which most units are 0 for the whole batch, as after a ReLU
 * that has died.
 *
 *   TFC_FILTER='op ~ "relu$" && phase == forward && plugin("build/examples/filters/dead_units.so")'
 */
#include <tfc_filter.h>

int tfc_filter(const tfc_filter_tensor *tensor) {
  if (tensor->rank != 2 || !tensor->size)
    return 0;
  int64_t batch = tensor->shape[0], units = tensor->shape[1], dead = 0;
  for (int64_t unit = 0; unit < units; unit++) {
    int64_t row = 0;
    while (row < batch && tensor->at(tensor, row * units + unit) == 0)
      row++;
    dead += row == batch;
  }
  return 2 * dead > units;
}
