/* What the agent would see of a command, going by its file. */
#include "common/base/kinds.h"
#include "common/base/system.h"
#include "common/base/text.h"
#include "report/doctor/doctor.h"

#include <gelf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

struct program {
  bool is_elf, is_dynamic, uses_musl, has_lines, is_go;
  bool needs_runtime, needs_blas, needs_cuda;
  int machine;
};

static void note_library(struct program *program, const char *name) {
  program->needs_runtime |= starts_with(name, "libtfc.");
  program->needs_cuda |= starts_with(name, "libcuda") || starts_with(name, "libcublas");
  program->needs_blas |=
      !starts_with(name, "libcu") && (strstr(name, "blas") || strstr(name, "mkl"));
}

static void read_section(struct program *program, Elf *elf, Elf_Scn *section, size_t names) {
  GElf_Shdr header;
  GElf_Dyn entry;
  const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
  if (!name)
    return;
  program->has_lines |= strstr(name, "debug_line") || !strcmp(name, ".gnu_debuglink");
  program->is_go |= !strcmp(name, ".go.buildinfo");
  Elf_Data *data = header.sh_type == SHT_DYNAMIC ? elf_getdata(section, NULL) : NULL;
  for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
    if (entry.d_tag == DT_NEEDED && (name = elf_strptr(elf, header.sh_link, entry.d_un.d_val)))
      note_library(program, name);
}

static struct program read_program(const char *path) {
  struct program program = {0};
  GElf_Ehdr header;
  GElf_Phdr segment;
  size_t names;
  elf_version(EV_CURRENT);
  int fd = open_regular_file(path);
  Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
  if (elf && gelf_getehdr(elf, &header) && !elf_getshdrstrndx(elf, &names)) {
    program.is_elf = true;
    program.machine = header.e_machine;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
      char loader[256] = "";
      if (segment.p_type == PT_INTERP &&
          pread(fd, loader, sizeof loader - 1, (off_t)segment.p_offset) > 0) {
        program.is_dynamic = true;
        program.uses_musl = strstr(loader, "musl");
      }
    }
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
      read_section(&program, elf, section, names);
  }
  elf_end(elf);
  if (fd >= 0)
    close(fd);
  return program;
}

static bool gains_rights(const char *path) {
  struct stat status;
  return !stat(path, &status) && ((status.st_mode & S_ISUID && status.st_uid != getuid()) ||
                                  (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
                                  (getuid() && getxattr(path, "security.capability", NULL, 0) > 0));
}

static bool check_loading(struct doctor *doctor, const char *path, const struct program *program) {
  const char *cause, *remedy;
  if (program->machine != read_program("/proc/self/exe").machine) {
    cause = "is for another kind of processor";
    remedy = "build it for the same one as tfc";
  } else if (!program->is_dynamic) {
    cause = "is linked statically";
    remedy = "link it dynamically";
  } else if (program->uses_musl) {
    cause = "uses musl";
    remedy = "use a build for glibc";
  } else if (gains_rights(path)) {
    cause = "gains rights as it starts";
    remedy = "run a copy without setuid, setgid or capabilities";
  } else
    return true;
  doctor_say(doctor, HEALTH_FAULT, "program", "%s %s, so the agent cannot load into it", path,
             cause);
  doctor_mend("%s", remedy);
  return false;
}

static void check_native(struct doctor *doctor, const char *path, const struct program *program) {
  if (program->needs_runtime)
    doctor_say(doctor, HEALTH_OK, "program", "%s uses the runtime, so every op is watched", path);
  else if (program->needs_blas || program->needs_cuda)
    doctor_say(doctor, HEALTH_OK, "program", "%s has its %s watched, but not its own arithmetic",
               path, program->needs_cuda ? "CUDA launches and matrix products" : "matrix products");
  else
    doctor_say(doctor, HEALTH_LIMIT, "program",
               "%s links neither the runtime nor BLAS; only what it loads or starts may be watched",
               path);
  if (!program->needs_runtime)
    doctor_mend(program->is_go ? "do not use --trap, which is not safe in Go programs"
                               : "`tfc run --trap` also lists the instructions that make a NaN");
  if (program->has_lines)
    return;
  doctor_say(doctor, HEALTH_LIMIT, "lines",
             "it has no debug information, so a finding gets no line");
  doctor_mend("build it with -g, and do not strip it");
}

static bool names_python(const char *word) {
  const char *name = base_name(word);
  return starts_with(name, "python") &&
         !name[strlen("python") + strspn(name + strlen("python"), "0123456789.dt")];
}

/* Returns how many words it takes to start a Python, as in `uv run python`; 0 if none does. */
static int words_to_python(char **words) {
  for (int i = 0; words[i]; i++)
    if (names_python(words[i]))
      return i + 1;
  return 0;
}

static void check_script(struct doctor *doctor, const char *path) {
  char line[512], *words[8] = {0};
  size_t count = 0;
  read_text_file(path, line, sizeof line);
  line[strcspn(line, "\r\n")] = '\0';
  for (char *word = starts_with(line, "#!") ? strtok(line + 2, " \t") : NULL;
       word && count + 1 < ARRAY_LENGTH(words); word = strtok(NULL, " \t"))
    words[count++] = word;
  if (words_to_python(words)) {
    doctor_check_python(doctor, words, words_to_python(words));
    return;
  }
  doctor_say(doctor, HEALTH_LIMIT, "program",
             "%s is a script; the programs that it starts get the agent", path);
  doctor_mend("name one of those, as in `tfc doctor -- python`");
}

static bool is_launcher(const char *program) {
  static const char *const known[] = {"env",   "uv",         "poetry",    "pdm",
                                      "hatch", "pipenv",     "pixi",      "conda",
                                      "mamba", "micromamba", "apptainer", "singularity"};
  for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
    if (!strcmp(base_name(program), known[i]))
      return true;
  return names_python(program);
}

void doctor_check_command(struct doctor *doctor, char **command) {
  char path[PATH_MAX];
  if (!find_program(path, command[0])) {
    doctor_say(doctor, HEALTH_FAULT, "program", "cannot find or run %s", command[0]);
    doctor_mend("check its name, and PATH");
    return;
  }
  if (is_launcher(command[0]) && words_to_python(command)) {
    doctor_check_python(doctor, command, words_to_python(command));
    return;
  }
  struct program program = read_program(path);
  if (!program.is_elf)
    check_script(doctor, path);
  else if (check_loading(doctor, path, &program))
    check_native(doctor, path, &program);
}
