/* Squares a matrix in a padded buffer. With an argument, it waits for a line before it diverges. */
#include <cblas.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { SIDE = 8, PITCH = 11 };

static void square(float *matrix, float scale) {
  float old[SIDE * PITCH];
  memcpy(old, matrix, sizeof old);
  /* the product */ cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, SIDE, SIDE, SIDE, scale,
                                old, PITCH, old, PITCH, 0, matrix, PITCH);
}

int main(int argc, char **argv) {
  float matrix[SIDE * PITCH];
  (void)argv;
  for (int i = 0; i < SIDE * PITCH; i++)
    matrix[i] = i % PITCH < SIDE ? 1 : NAN;
  do {
    square(matrix, 1.0F / SIDE);
    puts("ready");
    fflush(stdout);
  } while (argc > 1 && !poll(&(struct pollfd){0, POLLIN, 0}, 1, 20));
  for (int i = 0; i < 8; i++)
    square(matrix, 1); /* the caller */
  printf("%f\n", matrix[0]);
  return 0;
}
