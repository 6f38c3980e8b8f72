#include "hooks/fptrap/go.h"

#include <link.h>
#include <string.h>

static size_t padded(size_t size, size_t alignment) {
  return (size + alignment - 1) & -alignment;
}

static int has_go_note(struct dl_phdr_info *library, size_t size, void *unused) {
  (void)size, (void)unused;
  for (const ElfW(Phdr) *segment = library->dlpi_phdr;
       segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
    const char *notes = (const char *)(library->dlpi_addr + segment->p_vaddr);
    size_t alignment = segment->p_align == 8 ? 8 : 4;
    for (size_t at = 0;
         segment->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) + sizeof "Go" <= segment->p_memsz;) {
      const ElfW(Nhdr) *note = (const void *)(notes + at);
      if (note->n_namesz >= sizeof "Go" && !memcmp(note + 1, "Go", sizeof "Go"))
        return 1;
      at += padded(sizeof *note + note->n_namesz, alignment) + padded(note->n_descsz, alignment);
    }
  }
  return 0;
}

bool go_is_loaded(void) {
  return dl_iterate_phdr(has_go_note, NULL);
}
