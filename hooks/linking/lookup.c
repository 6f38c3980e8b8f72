#include "hooks/linking/lookup.h"

#include "common/base/kinds.h"
#include "common/base/memo.h"
#include "common/base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))
extern HIDDEN lookup_adviser *const __start_tfc_advisers[] __attribute__((weak));
extern HIDDEN lookup_adviser *const __stop_tfc_advisers[] __attribute__((weak));

dlsym_function *real_dlsym(void) {
  static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
  static dlsym_function *_Atomic real;
  for (size_t i = 0; !real && i < ARRAY_LENGTH(versions); i++)
    real = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
  return real;
}

__attribute__((used)) HIDDEN dlsym_function *lookup_choose_dlsym(void *handle, const char *name) {
  for (lookup_adviser *const *adviser = __start_tfc_advisers; adviser < __stop_tfc_advisers;
       adviser++) {
    dlsym_function *chosen = (*adviser)(handle, name);
    if (chosen)
      return chosen;
  }
  return real_dlsym();
}

/* glibc takes the meaning of RTLD_NEXT and RTLD_DEFAULT from the return address, so this has to
 * leave by a jump, which C cannot promise. */
__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        "dlsym:\n"
        ".cfi_startproc\n"
#if defined(__x86_64__)
        "endbr64\n"
        "sub $24, %rsp\n"
        ".cfi_adjust_cfa_offset 24\n"
        "mov %rdi, (%rsp)\n"
        "mov %rsi, 8(%rsp)\n"
        "call lookup_choose_dlsym\n"
        "mov (%rsp), %rdi\n"
        "mov 8(%rsp), %rsi\n"
        "add $24, %rsp\n"
        ".cfi_adjust_cfa_offset -24\n"
        "jmp *%rax\n"
#else
        "hint 34\n" /* bti c */
        "stp x0, x1, [sp, -32]!\n"
        "str x30, [sp, 16]\n"
        "bl lookup_choose_dlsym\n"
        "mov x16, x0\n"
        "ldr x30, [sp, 16]\n"
        "ldp x0, x1, [sp], 32\n"
        "br x16\n"
#endif
        ".cfi_endproc\n"
        ".size dlsym, .-dlsym\n"
        ".popsection");

void *library_of(const void *address) {
  Dl_info info;
  return dladdr(address, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

bool is_in_agent(const void *address) {
  extern HIDDEN const char __ehdr_start[], _end[];
  return (const char *)address >= __ehdr_start && (const char *)address < _end;
}

/* A program that takes the address of a library's function lists a stub under that name, which
 * leads back here. */
static void *definition_in(void *scope, const char *name) {
  void *address = real_dlsym()(scope, name);
  const Elf64_Sym *symbol = NULL;
  Dl_info info;
  if (!address || is_in_agent(address))
    return NULL;
  dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT);
  return symbol && symbol->st_shndx == SHN_UNDEF ? NULL : address;
}

void *lookup_global(const char *name) {
  void *address = definition_in(RTLD_DEFAULT, name);
  return address ? address : definition_in(RTLD_NEXT, name);
}

struct path_list {
  char **paths;
  size_t count;
};

static int list_path(struct dl_phdr_info *library, size_t size, void *context) {
  struct path_list *list = context;
  (void)size;
  char **grown = realloc(list->paths, (list->count + 1) * sizeof *grown);
  if (!grown)
    return 1;
  list->paths = grown;
  grown[list->count] = strdup(library->dlpi_name);
  list->count += grown[list->count] != NULL;
  return 0;
}

void each_library(bool (*visit)(void *library, void *context), void *context) {
  struct path_list list = {0};
  bool is_done = false;
  dl_iterate_phdr(list_path, &list);
  for (size_t i = 0; i < list.count; i++) {
    const char *path = *list.paths[i] ? list.paths[i] : NULL;
    void *library = is_done ? NULL : dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (library && !(is_done = visit(library, context)))
      dlclose(library);
    free(list.paths[i]);
  }
  free(list.paths);
}

struct search {
  const char *name;
  void *found;
};

static bool search_library(void *library, void *context) {
  struct search *search = context;
  return (search->found = definition_in(library, search->name));
}

static void *search_for_caller(const char *name, const void *caller) {
  int saved_errno = errno;
  struct search search = {name, lookup_global(name)};
  /* A plug-in's own dependencies are not in the global scope. */
  void *library = search.found ? NULL : library_of(caller);
  if (library)
    search_library(library, &search);
  /* A caller that has left by a jump is not on the stack. */
  if (!search.found)
    each_library(search_library, &search);
  dlerror();
  errno = saved_errno;
  return search.found;
}

void *lookup_for_caller(const char *name, const void *caller) {
  static struct memo found;
  uint64_t key = hash_combine(hash_combine(1, (uintptr_t)name), (uintptr_t)caller);
  void *function = (void *)memo_find(&found, key);
  if (!function && (function = search_for_caller(name, caller)))
    memo_put(&found, key, (uintptr_t)function);
  return function;
}

bool is_in_framework(const void *address) {
  enum { NO = 1, YES };
  static const char *const libraries[] = {"libtfc.so", "libtorch", "libtensorflow",
                                          "_pywrap_tensorflow", "libdnnl"};
  static struct memo answers;
  uint64_t answer = memo_find(&answers, (uintptr_t)address);
  Dl_info info;
  if (answer)
    return answer == YES;
  const char *file = dladdr(address, &info) ? base_name(info.dli_fname) : "";
  answer = NO;
  for (size_t i = 0; i < ARRAY_LENGTH(libraries); i++)
    answer = starts_with(file, libraries[i]) ? YES : answer;
  memo_put(&answers, (uintptr_t)address, answer);
  return answer == YES;
}
