/* Finds modules through /proc/self/maps. dl_iterate_phdr would need the loader's lock, which a
 * forked child or a crashing thread may never get. */
#include "symbolize/capture.h"

#include "common/base/kinds.h"
#include "common/base/system.h"
#include "common/base/text.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUILD_ID_MAX_BYTES 32

struct mapping {
  uintptr_t start, end;
  uint64_t file_offset, inode;
  bool readable;
  char *path;
};

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static struct mapping parse_mapping(char *line) {
  struct mapping mapping = {0};
  mapping.start = strtoull(line, &line, 16);
  mapping.end = strtoull(line + (*line == '-'), &line, 16);
  mapping.readable = starts_with(line, " r");
  mapping.file_offset = strtoull(strchrnul(line + (*line == ' '), ' '), &line, 16);
  mapping.inode = strtoull(strchrnul(line + (*line == ' '), ' '), &line, 10);
  mapping.path = line + strspn(line, " ");
  /* A program that was rebuilt while it ran. Its build id tells it from the new file. */
  char *deleted = strstr(mapping.path, " (deleted)");
  if (deleted)
    *deleted = '\0';
  return mapping;
}

static void read_build_id(uintptr_t at, uintptr_t end, char *hex) {
  while (at + sizeof(Elf64_Nhdr) <= end) {
    const Elf64_Nhdr *note = (const Elf64_Nhdr *)at;
    uintptr_t name = at + sizeof *note, body = name + ((note->n_namesz + 3UL) & ~3UL);
    at = body + ((note->n_descsz + 3UL) & ~3UL);
    if (at > end || note->n_type != NT_GNU_BUILD_ID || note->n_descsz > BUILD_ID_MAX_BYTES ||
        note->n_namesz != sizeof "GNU" || memcmp((const char *)name, "GNU", sizeof "GNU") != 0)
      continue;
    struct text text = text_over(hex, 2 * BUILD_ID_MAX_BYTES + 1);
    for (uint32_t i = 0; i < note->n_descsz; i++)
      text_addf(&text, "%02x", ((const uint8_t *)body)[i]);
  }
}

/* Reads the headers in a file's first mapping. Returns false if it is not ELF. */
static bool read_headers(const struct mapping *first, uintptr_t *bias, char *build_id) {
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)first->start;
  if (!first->readable || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > first->end - first->start)
    return false;
  const Elf64_Phdr *segments = (const Elf64_Phdr *)(first->start + header->e_phoff);
  for (int i = header->e_phnum; i-- > 0;)
    if (segments[i].p_type == PT_LOAD)
      *bias = first->start - (segments[i].p_vaddr - segments[i].p_offset);
  for (int i = 0; i < header->e_phnum; i++) {
    uintptr_t start = first->start + segments[i].p_offset, end = start + segments[i].p_filesz;
    if (segments[i].p_type == PT_NOTE && end <= first->end)
      read_build_id(start, end, build_id);
  }
  return true;
}

static bool is_system_library(const char *path) {
  static const char *const prefixes[] = {
      "libc.so",   "libc-2.",   "libpthread", "ld-linux",    "libgomp",     "libomp",
      "libstdc++", "libgcc_s",  "libtfc.so",  "libtfcagent", "libopenblas", "libcuda",
      "libcublas", "libcudnn",  "libcufft",   "libcurand",   "libcusolver", "libcusparse",
      "libcupti",  "libnccl",   "libm.so",    "libm-2.",     "libmvec",     "libblas",
      "libcblas",  "liblapack", "libmkl",     "libgfortran", "libpython",   "python3"};
  if (strstr(path, "/site-packages/") || strstr(path, "/dist-packages/"))
    return true;
  for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
    if (starts_with(base_name(path), prefixes[i]))
      return true;
  return false;
}

struct search {
  const void *const *addresses;
  size_t count;
  void (*found)(size_t index, const struct module_address *place, void *context);
  void *context;
  struct mapping first; /* of the file whose mappings are going by */
};

static void search_mapping(struct search *search, char *line) {
  struct mapping mapping = parse_mapping(line);
  if (mapping.path[0] != '/')
    return;
  /* Some linkers map the start of a small file more than once. */
  if (!mapping.file_offset && mapping.inode != search->first.inode)
    search->first = mapping;
  for (size_t i = 0; i < search->count && mapping.inode == search->first.inode; i++) {
    uintptr_t address = (uintptr_t)search->addresses[i], bias = 0;
    char build_id[2 * BUILD_ID_MAX_BYTES + 1] = "";
    if (address < mapping.start || address >= mapping.end ||
        !read_headers(&search->first, &bias, build_id))
      continue;
    struct module_address place = {mapping.path, build_id, address - bias,
                                   is_system_library(mapping.path)};
    search->found(i, &place, search->context);
  }
}

void capture_modules(const void *const *addresses, size_t count,
                     void (*found)(size_t index, const struct module_address *place, void *context),
                     void *context) {
  struct search search = {addresses, count, found, context, {0}};
  int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return;
  char buffer[PATH_MAX + 256];
  size_t held = 0;
  for (ssize_t got; (got = read_all(fd, buffer + held, sizeof buffer - held)) > 0;) {
    char *line = buffer, *end = buffer + held + got;
    for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
      *newline = '\0';
      search_mapping(&search, line);
    }
    held = end - line;
    memmove(buffer, line, held);
  }
  close(fd);
}
