#include "symbolize/jit.h"

#include "common/base/system.h"
#include "symbolize/capture.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define DESCRIPTOR "__jit_debug_descriptor"
#define MAX_OBJECT_BYTES (64 << 20)
#define MAX_OBJECTS 100000

/* The layouts that GDB's manual gives. */
struct descriptor {
  uint32_t version, action;
  const struct entry *relevant, *first;
};

struct entry {
  const struct entry *next, *previous;
  const void *object;
  uint64_t object_bytes;
};

struct image {
  const char *bytes;
  size_t size;
};

static const void *part(struct image image, uint64_t offset, uint64_t size) {
  return offset <= image.size && size <= image.size - offset ? image.bytes + offset : NULL;
}

/* Finds a symbol by its name, or if there is none a function by an address in it. */
struct query {
  const char *name;
  uintptr_t address;
};

static bool search_image(struct image image, struct query *query) {
  const Elf64_Ehdr *header = part(image, 0, sizeof *header);
  const Elf64_Shdr *sections =
      header ? part(image, header->e_shoff, header->e_shnum * sizeof *sections) : NULL;
  for (size_t i = 0; sections && i < header->e_shnum; i++) {
    const Elf64_Shdr *table = &sections[i];
    if ((table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) ||
        table->sh_link >= header->e_shnum)
      continue;
    size_t name_bytes = sections[table->sh_link].sh_size;
    const char *names = part(image, sections[table->sh_link].sh_offset, name_bytes);
    const Elf64_Sym *symbols = part(image, table->sh_offset, table->sh_size);
    if (!names || !name_bytes || names[name_bytes - 1] || !symbols)
      continue;
    for (const Elf64_Sym *at = symbols; at < symbols + table->sh_size / sizeof *at; at++) {
      if (!at->st_shndx || at->st_shndx >= header->e_shnum || at->st_name >= name_bytes ||
          ELF64_ST_TYPE(at->st_info) != (query->name ? STT_OBJECT : STT_FUNC))
        continue;
      uintptr_t start =
          at->st_value + (header->e_type == ET_REL ? sections[at->st_shndx].sh_addr : 0);
      if (query->name ? !strcmp(names + at->st_name, query->name)
                      : query->address - start < at->st_size) {
        *query = (struct query){names + at->st_name, start};
        return true;
      }
    }
  }
  return false;
}

/* XLA does not export the descriptor, so it is looked up in the file. */
static void find_descriptor(size_t index, const struct module_address *place, void *address) {
  struct stat status;
  struct query query = {.name = DESCRIPTOR};
  int fd = open_regular_file(place->path);
  void *file = fd < 0 || fstat(fd, &status)
                   ? MAP_FAILED
                   : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
  bool is_found = file != MAP_FAILED && search_image((struct image){file, status.st_size}, &query);
  uintptr_t *caller = (uintptr_t *)address + index;
  *caller = is_found ? *caller - place->offset + query.address : 0;
  if (file != MAP_FAILED)
    munmap(file, status.st_size);
  if (fd >= 0)
    close(fd);
}

/* Another thread may free an entry at any time. */
static bool copy_safely(void *to, const void *from, size_t size) {
  return process_vm_readv(getpid(), &(struct iovec){to, size}, 1,
                          &(struct iovec){(void *)from, size}, 1, 0) == (ssize_t)size;
}

bool jit_add_name(struct text *name, const void *address, const void *caller) {
  uintptr_t place = (uintptr_t)caller;
  struct descriptor descriptor;
  capture_modules(&caller, 1, find_descriptor, &place);
  if (place == (uintptr_t)caller || !copy_safely(&descriptor, (void *)place, sizeof descriptor))
    return false;
  struct entry entry = {.next = descriptor.first};
  bool is_found = false;
  for (int i = 0; !is_found && i < MAX_OBJECTS && copy_safely(&entry, entry.next, sizeof entry);
       i++) {
    char *copy = entry.object_bytes <= MAX_OBJECT_BYTES ? malloc(entry.object_bytes) : NULL;
    struct query query = {.address = (uintptr_t)address};
    is_found = copy && copy_safely(copy, entry.object, entry.object_bytes) &&
               search_image((struct image){copy, entry.object_bytes}, &query);
    if (is_found)
      text_add(name, query.name);
    free(copy);
  }
  return is_found;
}
