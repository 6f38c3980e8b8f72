#include "hooks/torch/openmp.h"

#include "common/linking/binding.h"
#include "common/linking/patch.h"
#include "hooks/torch/library.h"

#include <dlfcn.h>

static struct {
  void (*parallel)(void (*run)(void *), void *data, unsigned threads, unsigned flags);
  int (*own_index)(void), (*count)(void);
} openmp;

/* What this thread's op last asked of OpenMP: 0 means every thread. */
static AGENT_THREAD_LOCAL unsigned threads_asked = 1;

static void note_parallel(void (*run)(void *), void *data, unsigned threads, unsigned flags) {
  openmp.parallel(run, data, threads, flags);
  if (threads != 1)
    threads_asked = threads;
}

/* In the loader's order, since a preloaded OpenMP takes the place of PyTorch's own. */
void openmp_start(void) {
  static const struct symbol_binding symbols[] = {{"GOMP_parallel", &openmp.parallel},
                                                  {"omp_get_thread_num", &openmp.own_index},
                                                  {"omp_get_num_threads", &openmp.count}};
  if (!bind_symbols(RTLD_DEFAULT, symbols, ARRAY_LENGTH(symbols)) ||
      !bind_symbols(torch.handle, symbols, ARRAY_LENGTH(symbols)))
    patch_import(torch.handle, "GOMP_parallel", (void *)note_parallel);
}

void openmp_op_begins(void) {
  threads_asked = 1;
}

struct work {
  agent_share *run;
  void *task;
};

static void run_own_share(void *data) {
  const struct work *work = data;
  work->run(work->task, openmp.own_index(), openmp.count());
}

bool openmp_share_work(agent_share *run, void *task) {
  if (threads_asked == 1)
    return false;
  openmp.parallel(run_own_share, &(struct work){run, task}, threads_asked, 0);
  return true;
}
