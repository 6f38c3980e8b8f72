#ifndef EXAMPLES_SUPPORT_BENCH_H
#define EXAMPLES_SUPPORT_BENCH_H

#define BENCH_HELP "for each number N on stdin, print the median seconds of N steps"

/* For each line of stdin that holds a number N, runs N steps and prints their median time in
 * seconds. Returns at the end of the input. A driver can so take turns between two processes. */
void serve_benchmark(double (*step)(void *trainer), void *trainer);

#endif
