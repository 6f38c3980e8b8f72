/* Another process, and making one of its threads call functions. x86-64 only. */
#ifndef REPORT_ATTACH_TARGET_H
#define REPORT_ATTACH_TARGET_H

#include <elfutils/libdwfl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

struct target {
  pid_t pid;
  int memory; /* a descriptor */
  Dwfl *modules;
  Dwfl_Module *libc, *agent;
  uint64_t allocator; /* an address in a malloc that is not libc's, or 0 */
  bool allocator_is_program;
};

/* These print why they fail. */
bool target_open(struct target *target, pid_t pid);
void target_close(struct target *target);
/* The remedy for an errno from ptrace. Returns false. */
bool target_refuse_access(pid_t pid, int error);

void target_list_modules(struct target *target);
/* 0 if the module, which may be NULL, does not define it. */
uint64_t target_symbol(Dwfl_Module *module, const char *name);
Dwfl_Module *target_module(const struct target *target, const char *prefix);
bool target_read(const struct target *target, uint64_t address, void *to, size_t size);
bool target_write(const struct target *target, uint64_t address, const void *from, size_t size);

/* ---- Safe points ---- */

/* Whether a thread that is blocked in this system call holds none of libc's locks that the loader
 * needs, and will not notice a pause. */
bool is_quiet_wait(long number, uint64_t second_argument);
/* Whether a stopped thread can call dlopen and malloc. */
bool is_safe_point(struct target *target, pid_t thread, bool is_waiting, uint64_t stack_pointer);

/* ---- Remote calls ---- */

#define MAX_VECTOR_STATE_BYTES 16384

struct remote_thread {
  struct target *target;
  pid_t thread;
  struct user_regs_struct registers;
  uint64_t signal_mask, stack, errno_address;
  uint64_t way_back, frame; /* see way_back.h */
  int saved_errno, held_signal;
  size_t vector_bytes;
  char vectors[MAX_VECTOR_STATE_BYTES];
};

/* Stops threads, a moment each, until one is at a safe point. */
bool remote_stop_thread(struct remote_thread *remote, struct target *target, int seconds);
/* Copies onto its stack. Returns the address there, or 0. */
uint64_t remote_push(struct remote_thread *remote, const void *bytes, size_t size);
bool remote_call(struct remote_thread *remote, uint64_t function, uint64_t first, uint64_t second,
                 uint64_t *result);
/* Restores its registers, signal mask and errno, so it goes on as if it had never stopped. */
void remote_resume_thread(struct remote_thread *remote);

#endif
