#include "examples/support/bench.h"

#include "examples/support/cli.h"
#include "examples/support/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compare_times(const void *a, const void *b) {
  double first = *(const double *)a, second = *(const double *)b;
  return (first > second) - (first < second);
}

void serve_benchmark(double (*step)(void *trainer), void *trainer) {
  char line[256];
  while (fgets(line, sizeof line, stdin)) {
    line[strcspn(line, "\r\n")] = '\0';
    if (line[strspn(line, " \t")] == '\0')
      continue;
    int64_t count;
    if (!parse_integer(line, &count) || count < 1)
      die(EXIT_BAD_INPUT, "--bench reads a positive number of steps per line, not '%s'", line);
    double *times = must_allocate(count, sizeof *times);
    for (int64_t i = 0; i < count; i++) {
      double start = seconds_now();
      step(trainer);
      times[i] = seconds_now() - start;
    }
    qsort(times, count, sizeof *times, compare_times);
    printf("%.9f\n", (times[(count - 1) / 2] + times[count / 2]) / 2);
    fflush(stdout);
    free(times);
  }
}
