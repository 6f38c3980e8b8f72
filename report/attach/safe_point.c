/* A thread that is inside libc, the loader, an allocator or a signal handler may hold a lock that
 * dlopen needs. So its whole stack is read, and one that cannot be read is not safe. */
#include "report/attach/target.h"

#include "common/base/text.h"

#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#define MAX_FRAMES 2000
#define LEAST_STACK_BYTES (192 << 10)

bool is_quiet_wait(long number, uint64_t second_argument) {
  switch (number) {
#if defined(__x86_64__)
  case SYS_poll:
  case SYS_select:
  case SYS_epoll_wait:
  case SYS_pause:
#endif
  case SYS_read:
  case SYS_accept:
  case SYS_accept4:
  case SYS_nanosleep:
  case SYS_clock_nanosleep:
  case SYS_restart_syscall:
  case SYS_ppoll:
  case SYS_pselect6:
  case SYS_epoll_pwait:
  case SYS_wait4:
  case SYS_waitid:
    return true;
  case SYS_futex: /* conditions, semaphores and joins wait like this, and locks do not */
    return (second_argument & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
  default:
    return false;
  }
}

/* A safe stack is libc's frames of a quiet wait if there is one, then other code, then the libc
 * frames that began the thread. The main thread has _start after those. */
struct stack_check {
  struct target *target;
  enum { IN_WAIT, IN_PROGRAM, IN_THREAD_START, IN_PROCESS_START } part;
  bool is_waiting, is_unsafe;
  int depth;
};

static const char *file_of(Dwfl_Module *module) {
  return base_name(dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
}

static bool is_forbidden(const struct stack_check *check, Dwfl_Module *module) {
  const struct target *target = check->target;
  /* A program with a malloc of its own is known to be outside it only while it waits. */
  bool is_allocator = target->allocator && !(target->allocator_is_program && check->is_waiting) &&
                      module == dwfl_addrmodule(target->modules, target->allocator);
  /* The agent may hold its locks, unless it has called on into the host. */
  bool is_agents_work = module == target->agent && check->part == IN_WAIT;
  return is_allocator || is_agents_work || starts_with(file_of(module), "ld-") ||
         starts_with(file_of(module), "libunwind") || starts_with(file_of(module), "[vdso");
}

static int take_frame(Dwfl_Frame *frame, void *context) {
  struct stack_check *check = context;
  Dwarf_Addr address = 0;
  bool was_interrupted = true;
  dwfl_frame_pc(frame, &address, &was_interrupted);
  Dwfl_Module *module = dwfl_addrmodule(check->target->modules, address - !was_interrupted);
  check->is_unsafe = !module || check->part == IN_PROCESS_START || check->depth == MAX_FRAMES ||
                     (was_interrupted && check->depth) || is_forbidden(check, module);
  if (check->is_unsafe)
    return DWARF_CB_ABORT;
  bool is_libc = module == check->target->libc || starts_with(file_of(module), "libpthread");
  if (is_libc == (check->part == IN_PROGRAM))
    check->part++;
  check->depth++;
  check->is_unsafe = check->part == IN_WAIT && !check->is_waiting;
  return check->is_unsafe ? DWARF_CB_ABORT : DWARF_CB_OK;
}

static bool has_room_on_stack(pid_t pid, uint64_t stack_pointer) {
  char path[64], *line = NULL, *rest;
  size_t capacity = 0;
  bool has_room = false;
  snprintf(path, sizeof path, "/proc/%d/maps", (int)pid);
  FILE *maps = fopen(path, "re");
  while (maps && getline(&line, &capacity, maps) > 0) {
    uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);
    if (start <= stack_pointer && stack_pointer < end)
      has_room = strstr(line, "[stack]") ||
                 (stack_pointer - start >= LEAST_STACK_BYTES && !strstr(line, "[heap]"));
  }
  free(line);
  if (maps)
    fclose(maps);
  return has_room;
}

bool is_safe_point(struct target *target, pid_t thread, bool is_waiting, uint64_t stack_pointer) {
  struct stack_check check = {target, IN_WAIT, is_waiting, false, 0};
  dwfl_getthread_frames(target->modules, thread, take_frame, &check);
  return !check.is_unsafe && check.part >= IN_THREAD_START &&
         has_room_on_stack(target->pid, stack_pointer);
}
