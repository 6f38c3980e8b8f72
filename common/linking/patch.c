#include "common/linking/patch.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uintptr_t page_of(uintptr_t address) {
  return address & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
}

/* The loader protects the whole pages of a library's RELRO segment. */
static int holds_read_only(struct dl_phdr_info *library, size_t size, void *slot) {
  (void)size;
  for (int i = 0; i < library->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
    uintptr_t start = library->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_GNU_RELRO && (uintptr_t)slot >= page_of(start) &&
        (uintptr_t)slot < page_of(start + segment->p_memsz))
      return 1;
  }
  return 0;
}

bool patch_pointer(void **slot, void *replacement) {
  void *page = (void *)page_of((uintptr_t)slot);
  if (mprotect(page, 1, PROT_READ | PROT_WRITE) != 0)
    return false;
  __atomic_store_n(slot, replacement, __ATOMIC_RELEASE);
  if (dl_iterate_phdr(holds_read_only, slot))
    mprotect(page, 1, PROT_READ);
  return true;
}

static uintptr_t dynamic_entry(const struct link_map *library, ElfW(Sxword) tag) {
  for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == tag)
      return entry->d_un.d_val;
  return 0;
}

/* Some loaders relocate the dynamic section, and some leave offsets in it. */
static const void *dynamic_table(const struct link_map *library, ElfW(Sxword) tag) {
  uintptr_t address = dynamic_entry(library, tag);
  return (const void *)(address < library->l_addr ? library->l_addr + address : address);
}

static bool is_import(const Elf64_Rela *relocation) {
  unsigned type = ELF64_R_TYPE(relocation->r_info);
#if defined(__x86_64__)
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
#else
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
#endif
}

static void visit_table(const struct link_map *library, ElfW(Sxword) table_tag,
                        ElfW(Sxword) size_tag, import_visitor *visit, void *context) {
  const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
  const char *names = dynamic_table(library, DT_STRTAB);
  const Elf64_Rela *relocations = dynamic_table(library, table_tag);
  size_t count = dynamic_entry(library, size_tag) / sizeof *relocations;
  for (const Elf64_Rela *entry = relocations; entry < relocations + count; entry++)
    if (is_import(entry))
      visit(names + symbols[ELF64_R_SYM(entry->r_info)].st_name,
            (void **)(library->l_addr + entry->r_offset), context);
}

void each_import(void *library, import_visitor *visit, void *context) {
  struct link_map *map;
  if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
    return;
  visit_table(map, DT_JMPREL, DT_PLTRELSZ, visit, context);
  /* This one serves code built with -fno-plt. */
  visit_table(map, DT_RELA, DT_RELASZ, visit, context);
}

static bool is_weak_import(const Elf64_Sym *symbol) {
  return symbol->st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) == STB_WEAK;
}

void each_weak_import(const struct dl_phdr_info *library, import_visitor *visit, void *context) {
  struct link_map map = {.l_addr = library->dlpi_addr};
  for (int i = 0; i < library->dlpi_phnum; i++)
    if (library->dlpi_phdr[i].p_type == PT_DYNAMIC)
      map.l_ld = (ElfW(Dyn) *)(map.l_addr + library->dlpi_phdr[i].p_vaddr);
  if (!map.l_ld)
    return;
  const Elf64_Sym *symbols = dynamic_table(&map, DT_SYMTAB);
  const char *names = dynamic_table(&map, DT_STRTAB);
  const Elf64_Rela *relocations = dynamic_table(&map, DT_RELA);
  size_t count = dynamic_entry(&map, DT_RELASZ) / sizeof *relocations;
  /* The first ones name no symbol, and are most of them. */
  for (size_t i = dynamic_entry(&map, DT_RELACOUNT); i < count; i++) {
    const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
    if (is_weak_import(symbol) && ELF64_ST_TYPE(symbol->st_info) != STT_TLS &&
        relocations[i].r_offset % sizeof(void *) == 0)
      visit(names + symbol->st_name, (void **)(map.l_addr + relocations[i].r_offset), context);
  }
}

struct redirection {
  const char *function;
  void *replacement;
  bool is_done;
};

static void redirect(const char *name, void **slot, void *context) {
  struct redirection *redirection = context;
  if (!strcmp(name, redirection->function))
    redirection->is_done |= patch_pointer(slot, redirection->replacement);
}

bool patch_import(void *library, const char *function, void *replacement) {
  struct redirection redirection = {function, replacement, false};
  each_import(library, redirect, &redirection);
  return redirection.is_done;
}
