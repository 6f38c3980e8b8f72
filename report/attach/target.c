#include "report/attach/target.h"

#include "common/base/system.h"
#include "common/base/text.h"
#include "report/attach/yama.h"
#include "report/cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool target_refuse_access(pid_t pid, int error) {
  const char *remedy = yama_remedy(yama_scope());
  if (!remedy)
    remedy = "run tfc as the process's user, and give a container --cap-add=SYS_PTRACE";
  cli_error("no right to ptrace process %d (%s): %s; or start the job with `tfc run`", (int)pid,
            strerror(error), remedy);
  return false;
}

static long status_field(const char *status, const char *name) {
  const char *line = strstr(status, name);
  return line ? strtol(line + strlen(name), NULL, 10) : 0;
}

static bool check_status(pid_t pid) {
  char path[64], status[8192];
  snprintf(path, sizeof path, "/proc/%d/status", (int)pid);
  if (read_text_file(path, status, sizeof status) <= 0 || strstr(status, "\nState:\tZ"))
    return !cli_error("there is no process %d", (int)pid);
  long leader = status_field(status, "\nTgid:"), tracer = status_field(status, "\nTracerPid:");
  if (leader != pid)
    return !cli_error("%d is a thread; name its process, %ld", (int)pid, leader);
  if (tracer)
    return !cli_error("process %d is being traced by process %ld; end that first", (int)pid,
                      tracer);
  if (strstr(status, "\nState:\tT"))
    return !cli_error("process %d is stopped; let it go on with `kill -CONT %d`", (int)pid,
                      (int)pid);
  if (status_field(status, "\nSeccomp:") == 1)
    return !cli_error("process %d may open no file; start it with `tfc run`", (int)pid);
  return true;
}

struct module_search {
  const char *prefix;
  Dwfl_Module *found;
};

static int match_module(Dwfl_Module *module, void **data, const char *path, Dwarf_Addr start,
                        void *context) {
  struct module_search *search = context;
  (void)data, (void)start;
  search->found = starts_with(base_name(path), search->prefix) ? module : NULL;
  return search->found ? DWARF_CB_ABORT : DWARF_CB_OK;
}

Dwfl_Module *target_module(const struct target *target, const char *prefix) {
  struct module_search search = {prefix, NULL};
  dwfl_getmodules(target->modules, match_module, &search, 0);
  return search.found;
}

uint64_t target_symbol(Dwfl_Module *module, const char *name) {
  size_t length = strlen(name);
  for (int i = module ? dwfl_module_getsymtab(module) : 0; i-- > 1;) {
    GElf_Sym symbol;
    GElf_Addr address;
    const char *found = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
    if (found && symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
        !strncmp(found, name, length) && (!found[length] || found[length] == '@'))
      return address;
  }
  return 0;
}

void target_list_modules(struct target *target) {
  dwfl_report_begin(target->modules);
  dwfl_linux_proc_report(target->modules, target->pid);
  dwfl_report_end(target->modules, NULL, NULL);
  target->libc = target_module(target, "libc.so.6");
  target->libc = target->libc ? target->libc : target_module(target, "libc-2.");
  target->agent = target_module(target, "libtfcagent.so");
}

/* Reading every library's symbols would take seconds, so only the likely ones are asked. */
static int note_allocator(Dwfl_Module *module, void **data, const char *path, Dwarf_Addr start,
                          void *context) {
  struct target *target = context;
  char link[64], program[PATH_MAX] = "";
  (void)data, (void)start;
  snprintf(link, sizeof link, "/proc/%d/exe", (int)target->pid);
  bool is_program = readlink(link, program, sizeof program - 1) > 0 && starts_with(program, path);
  bool is_likely = is_program || strstr(base_name(path), "alloc") || strstr(path, "san.so");
  uint64_t address = is_likely ? target_symbol(module, "malloc") : 0;
  if (address && !target->allocator_is_program) {
    target->allocator = address;
    target->allocator_is_program = is_program;
  }
  return DWARF_CB_OK;
}

static int find_no_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                             const char *file, const char *link, GElf_Word crc, char **path) {
  (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc, (void)path;
  return -1;
}

/* Symbols are read from files by their paths, and the agent is loaded by its own. */
static bool shares_files(pid_t pid) {
  char path[64];
  struct stat own, its;
  snprintf(path, sizeof path, "/proc/%d/root", (int)pid);
  return stat(path, &its) || stat("/", &own) ||
         (own.st_dev == its.st_dev && own.st_ino == its.st_ino);
}

bool target_open(struct target *target, pid_t pid) {
  static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                           .find_debuginfo = find_no_debuginfo};
  char path[64];
  *target = (struct target){.pid = pid, .memory = -1};
  if (!check_status(pid))
    return false;
  snprintf(path, sizeof path, "/proc/%d/mem", (int)pid);
  if ((target->memory = open(path, O_RDWR | O_CLOEXEC)) < 0)
    return target_refuse_access(pid, errno);
  if (!shares_files(pid))
    return !cli_error("process %d is in a container; run tfc inside it", (int)pid);
  if (!(target->modules = dwfl_begin(&callbacks)))
    return !cli_error("cannot read process %d: %s", (int)pid, dwfl_errmsg(-1));
  target_list_modules(target);
  if (!target->libc)
    return !cli_error("process %d is linked statically, or not with glibc, so it can load no agent",
                      (int)pid);
  dwfl_getmodules(target->modules, note_allocator, target, 0);
  GElf_Addr bias;
  Elf *libc = dwfl_module_getelf(target->libc, &bias);
  if (!libc || gelf_getclass(libc) != ELFCLASS64 ||
      dwfl_linux_proc_attach(target->modules, pid, true))
    return !cli_error("cannot read the stacks of process %d; start the job with `tfc run`",
                      (int)pid);
  return true;
}

void target_close(struct target *target) {
  dwfl_end(target->modules);
  if (target->memory >= 0)
    close(target->memory);
}

bool target_read(const struct target *target, uint64_t address, void *to, size_t size) {
  return pread(target->memory, to, size, (off_t)address) == (ssize_t)size;
}

bool target_write(const struct target *target, uint64_t address, const void *from, size_t size) {
  return pwrite(target->memory, from, size, (off_t)address) == (ssize_t)size;
}
