/* Allocates on four threads until its stdin ends, and checks that nothing disturbs them. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>

static atomic_bool is_done, is_disturbed;

static void churn(int rounds) {
  void *blocks[64] = {0};
  double sum = 0;
  errno = EDOM;
  for (int i = 0; i < rounds; i++) {
    free(blocks[i % 64]);
    blocks[i % 64] = malloc(2000 + i * 7919 % 30000);
    sum += i;
  }
  for (int i = 0; i < 64; i++)
    free(blocks[i]);
  if (errno != EDOM || sum != (double)rounds * (rounds - 1) / 2)
    is_disturbed = 1;
}

static void *work(void *unused) {
  while (!is_done)
    churn(10000);
  return unused;
}

static void wait_in(const char *call) {
  int set = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
  if (!strcmp(call, "epoll"))
    is_disturbed = epoll_wait(set, &event, 1, -1) != 1;
  else if (!strcmp(call, "sleep"))
    is_disturbed = nanosleep(&(struct timespec){.tv_sec = 3}, NULL) != 0;
  else if (!strcmp(call, "read"))
    is_disturbed = getchar() != EOF || ferror(stdin);
  else
    is_disturbed = poll(&(struct pollfd){0, POLLIN, 0}, 1, 600000) != 1;
}

static int wait_inside_libc(const void *a, const void *b) {
  wait_in("poll");
  return a < b;
}

int main(int argc, char **argv) {
  pthread_t threads[3];
  puts("ready");
  fflush(stdout);
  if (argc > 1 && !strcmp(argv[1], "unsafe")) {
    qsort((int[]){1, 2}, 2, sizeof(int), wait_inside_libc);
  } else if (argc > 1) {
    wait_in(argv[1]);
  } else {
    for (int i = 0; i < 3; i++)
      pthread_create(&threads[i], NULL, work, NULL);
    while (!poll(&(struct pollfd){0, POLLIN, 0}, 1, 0))
      churn(10000);
    is_done = 1;
    for (int i = 0; i < 3; i++)
      pthread_join(threads[i], NULL);
  }
  return is_disturbed;
}
