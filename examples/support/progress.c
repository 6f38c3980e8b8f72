#include "examples/support/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define REDRAW_SECONDS 0.1
#define BAR_WIDTH 20
#define MOST_LOSS_LINES 40

static bool is_drawn, went_non_finite;
static double started_at, drawn_at;
static int64_t first_step;

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* 0 if stderr is not a terminal that can redraw a line. */
static int terminal_width(void) {
  const char *kind = getenv("TERM");
  struct winsize size;
  if ((kind && strcmp(kind, "dumb") == 0) || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0)
    return 0;
  return size.ws_col ? size.ws_col : 80;
}

/* The line is padded to the last column. The cursor waits there, so a carriage return redraws this
 * line, while text from anyone else, such as a debugger, wraps onto a clean one. */
static void draw(int64_t step, int64_t steps, double loss) {
  int width = terminal_width();
  if (!width)
    return;
  char bar[BAR_WIDTH + 1] = "", line[160];
  for (int i = 0; i < BAR_WIDTH; i++)
    bar[i] = (double)i / BAR_WIDTH < (double)step / (double)steps ? '#' : '.';
  double pace = (double)(step - first_step) / (drawn_at - started_at);
  snprintf(line, sizeof line, "[%s] %" PRId64 "/%" PRId64 "  loss %.4g  %.0f steps/s  %.0f s left",
           bar, step + 1, steps, loss, pace, (double)(steps - step - 1) / pace);
  fprintf(stderr, "\r%-*.*s", width, width, line);
  is_drawn = true;
}

void progress_erase(void) {
  if (is_drawn)
    fputs("\r\033[K", stderr);
  is_drawn = false;
}

static int64_t print_interval(int64_t steps) {
  int64_t interval = 1;
  while (steps / interval >= MOST_LOSS_LINES)
    interval *= 10;
  return interval;
}

void progress_report(int64_t step, int64_t steps, double loss) {
  if (isnan(loss))
    loss = NAN; /* the sign of a NaN differs between processors */
  bool first_bad = !isfinite(loss) && !went_non_finite, last = step + 1 == steps;
  went_non_finite |= first_bad;
  bool prints = step % print_interval(steps) == 0 || first_bad || last;
  if (prints) {
    progress_erase();
    printf("step %" PRId64 " loss %.9g\n", step, loss);
    fflush(stdout);
  }

  double now = seconds_now();
  if (started_at == 0) {
    started_at = drawn_at = now;
    first_step = step;
  } else if (!last && (prints || now - drawn_at >= REDRAW_SECONDS)) {
    drawn_at = now;
    draw(step, steps, loss);
  }
}
