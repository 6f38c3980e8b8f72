#include "symbolize/resolver/resolver.h"

#include "common/base/system.h"
#include "symbolize/resolver/demangle.h"
#include "symbolize/resolver/source_lines.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_SCOPE_DEPTH 64

struct module {
  struct module *next;
  Dwfl *session;
  Dwfl_Module *handle; /* NULL if the file cannot be read */
  char build_id[129];
  char path[];
};

struct owned_string {
  struct owned_string *next;
  char text[];
};

struct resolver {
  struct module *modules;
  struct owned_string *strings;
  const char *directory;
  uint64_t started_ns;
};

static const char *keep(struct resolver *resolver, const char *text) {
  struct owned_string *kept = text ? malloc(sizeof *kept + strlen(text) + 1) : NULL;
  if (!kept)
    return NULL;
  kept->next = resolver->strings;
  resolver->strings = kept;
  return memcpy(kept->text, text, strlen(text) + 1);
}

struct resolver *resolver_new(const char *directory, uint64_t started_ns) {
  unsetenv("DEBUGINFOD_URLS");
  struct resolver *resolver = calloc(1, sizeof *resolver);
  if (resolver) {
    resolver->directory = keep(resolver, directory);
    resolver->started_ns = started_ns;
  }
  return resolver;
}

void resolver_free(struct resolver *resolver) {
  if (!resolver)
    return;
  for (struct module *module; (module = resolver->modules); free(module)) {
    resolver->modules = module->next;
    dwfl_end(module->session);
  }
  for (struct owned_string *string; (string = resolver->strings); free(string))
    resolver->strings = string->next;
  free(resolver);
}

static void load_module(struct module *module) {
  static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                           .find_debuginfo = dwfl_standard_find_debuginfo,
                                           .section_address = dwfl_offline_section_address};
  int fd = open_regular_file(module->path);
  if (fd < 0)
    return;
  module->session = dwfl_begin(&callbacks);
  if (module->session)
    module->handle = dwfl_report_elf(module->session, module->path, module->path, fd, 0, true);
  if (!module->handle) {
    close(fd);
    return;
  }
  dwfl_report_end(module->session, NULL, NULL);
  const unsigned char *bits;
  GElf_Addr address;
  struct text hex = TEXT_OVER(module->build_id);
  int count = dwfl_module_build_id(module->handle, &bits, &address);
  for (int i = 0; i < count; i++)
    text_addf(&hex, "%02x", bits[i]);
}

static Dwfl_Module *find_module(struct resolver *resolver, const struct frame *raw) {
  struct module *module = resolver->modules;
  while (module && strcmp(module->path, raw->module) != 0)
    module = module->next;
  if (!module) {
    module = calloc(1, sizeof *module + strlen(raw->module) + 1);
    if (!module)
      return NULL;
    memcpy(module->path, raw->module, strlen(raw->module) + 1);
    module->next = resolver->modules;
    resolver->modules = module;
    load_module(module);
  }
  return !is_set(raw->build_id) || !strcmp(raw->build_id, module->build_id) ? module->handle : NULL;
}

static Dwarf_Die *find_unit(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias) {
  Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
  if (unit && dwarf_haspc(unit, address - *bias) > 0)
    return unit;
  /* Clang writes no index of addresses. */
  for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
    if (dwarf_haspc(unit, address - *bias) > 0)
      return unit;
  return NULL;
}

struct functions {
  Dwarf_Die dies[MAX_SCOPE_DEPTH]; /* outermost first; all but the first are inlined */
  int count;
};

/* dwarf_getscopes() loses the callers of an inlined function, so this walks down by itself. */
static bool find_functions(Dwarf_Die *parent, Dwarf_Addr address, int depth,
                           struct functions *found) {
  Dwarf_Die die;
  if (depth == MAX_SCOPE_DEPTH || dwarf_child(parent, &die))
    return false;
  do {
    int tag = dwarf_tag(&die);
    if (dwarf_haspc(&die, address) > 0) {
      if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
        found->dies[found->count++] = die;
      find_functions(&die, address, depth + 1, found);
      return true;
    }
    if ((tag == DW_TAG_namespace || tag == DW_TAG_module) &&
        find_functions(&die, address, depth + 1, found))
      return true;
  } while (!dwarf_siblingof(&die, &die));
  return false;
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
  return number;
}

static void set_source(struct resolver *resolver, struct frame *frame, const char *folder,
                       const char *file) {
  char path[PATH_MAX];
  frame->resolved = true;
  if (!is_set(file))
    return;
  /* Scripts have names such as <stdin>, which are not paths. */
  bool is_relative = file[0] != '/' && file[0] != '<' && is_set(folder);
  if (is_relative && join_path(path, folder, file + (starts_with(file, "./") ? 2 : 0)))
    file = path;
  frame->file = keep(resolver, file);
  if (starts_with(file, "/usr/include/") || starts_with(file, "/usr/lib/gcc/"))
    frame->role = FRAME_SYSTEM;
  if (is_set(frame->text)) {
    frame->text = keep(resolver, frame->text);
    return;
  }
  char *text = source_line(file, frame->line, resolver->started_ns);
  frame->text = keep(resolver, text);
  free(text);
}

static bool resolve_lines(struct resolver *resolver, Dwfl_Module *module, const struct frame *raw,
                          struct stack *resolved) {
  Dwarf_Addr bias = 0;
  Dwarf_Die *unit = find_unit(module, raw->offset, &bias);
  Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, raw->offset - bias) : NULL;
  Dwarf_Files *files;
  Dwarf_Attribute attribute;
  int line = 0;
  if (!row || dwarf_lineno(row, &line) || dwarf_getsrcfiles(unit, &files, NULL))
    return false;
  const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
  const char *file = dwarf_linesrc(row, NULL, NULL);
  struct functions functions = {.count = 0};
  /* With -gsplit-dwarf the functions are in a second unit. */
  Dwarf_Die split = {0};
  dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
  find_functions(split.addr ? &split : unit, raw->offset - bias, 0, &functions);
  resolved->count = 0;
  do {
    struct frame *frame = &resolved->frames[resolved->count++];
    *frame = *raw;
    frame->line = line;
    set_source(resolver, frame, folder, file);
    if (!functions.count)
      break;
    Dwarf_Die *function = &functions.dies[--functions.count];
    frame->function = dwarf_diename(function);
    frame->inlined = functions.count > 0;
    file = dwarf_filesrc(files, number_attribute(function, DW_AT_call_file), NULL, NULL);
    line = (int)number_attribute(function, DW_AT_call_line);
  } while (functions.count);
  return true;
}

void resolver_resolve(struct resolver *resolver, const struct frame *raw, struct stack *resolved) {
  struct frame *first = resolved->frames;
  resolved->count = 1;
  *first = *raw;
  if (!is_set(raw->module)) {
    set_source(resolver, first, resolver->directory, raw->file);
    return;
  }
  Dwfl_Module *module = find_module(resolver, raw);
  if (!module)
    return;
  first->resolved = true;
  if (resolve_lines(resolver, module, raw, resolved) && is_set(first->function))
    return;
  GElf_Off inside;
  GElf_Sym symbol;
  const char *name = dwfl_module_addrinfo(module, raw->offset, &inside, &symbol, NULL, NULL, NULL);
  first->function = name && inside < symbol.st_size ? keep(resolver, demangle(name)) : NULL;
}
