/* A slow disk must not hold up the threads that are only following a mask. */
#include "agent/base/locks.h"
#include "tests/agent/host.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int writes;

/* This stands in for libc's, through which the agent writes the journal, operands and messages. */
ssize_t write(int file, const void *bytes, size_t size) {
  if (lock_is_held(LOCK_BLAME))
    abort();
  writes++;
  return syscall(SYS_write, file, bytes, size);
}

/* Enough new names, sites and causes to fill the journal's buffer many times. */
SCENARIO(nothing_is_written_under_the_blame_lock) {
  load(1, V(1));
  int writes_at_start = writes;
  for (uint32_t line = 100; line < 5000; line++)
    OP(V(NAN), "div", line, {load(1, V(0))}, FAMILY(DIV), EACH);
  take_loss(OP(V(-INF), "log", 7, {load(1, V(0))}, FAMILY(LOG), EACH));
  if (writes < writes_at_start + 5)
    abort();
}
EXPECT(nothing_is_written_under_the_blame_lock) {
  only_finding(run, "log", 7);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(nothing_is_written_under_the_blame_lock),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
