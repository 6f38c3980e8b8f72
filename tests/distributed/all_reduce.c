/* Data-parallel training on the runtime, over MPI. The argument says what goes wrong on rank 1. */
#include "tfc.h"

#include <mpi.h>
#include <string.h>
#include <unistd.h>

enum { WIDTH = 4, STEPS = 12, FAULTY_STEP = 4 };

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char *trouble = rank == 1 && argc > 1 ? argv[1] : "";
  tfc_pool_begin();
  tfc_tensor *weight = tfc_parameter("weight", tfc_full(TFC_SHAPE(WIDTH), 1));
  tfc_tensor *mean = tfc_parameter("mean", tfc_zeros(TFC_SHAPE(WIDTH)));
  tfc_optimizer *optimizer = tfc_sgd(&weight, 1, 0.01, 0, 0);
  for (int step = 0; step < STEPS; step++) {
    float gradient[WIDTH];
    usleep(strcmp(trouble, "slow") ? 0 : 50000);
    tfc_tensor *x = tfc_full(TFC_SHAPE(WIDTH), strcmp(trouble, "log") != 0 || step != FAULTY_STEP);
    tfc_backward(tfc_sum(tfc_log(tfc_mul(x, weight)), 0)); /* the log */
    tfc_read(tfc_grad(weight), gradient, sizeof gradient);
    MPI_Allreduce(MPI_IN_PLACE, gradient, WIDTH, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    tfc_assign(mean, tfc_import(gradient, TFC_FLOAT32, TFC_SHAPE(WIDTH)));
    tfc_clear_grad(weight);
    tfc_backward(tfc_sum(tfc_mul(weight, tfc_detach(mean)), 0));
    tfc_optimizer_step(optimizer);
    tfc_mark_step();
  }
  tfc_optimizer_free(optimizer);
  tfc_release(weight);
  tfc_release(mean);
  tfc_pool_end();
  return MPI_Finalize();
}
