#include "hooks/kit/roles.h"

#include "common/settings/options.h"

#include <stdatomic.h>
#include <string.h>

static const char frameworks[] =
    "torch,functorch,triton,tensorflow,keras,tf_keras,jax,jaxlib,numpy,"
    "optree,tree,wrapt,absl,IPython,ipykernel,tornado,traitlets";

static char system_folders[4][PATH_MAX];
static atomic_size_t system_folder_count;

void python_add_system_folder(const char *path, size_t length) {
  if (system_folder_count == ARRAY_LENGTH(system_folders))
    return;
  struct text folder = TEXT_OVER(system_folders[system_folder_count]);
  text_addf(&folder, "%.*s/", (int)length, path);
  system_folder_count++;
}

/* What follows the last site-packages or dist-packages folder, or NULL. */
static const char *installed_part(const char *file) {
  const char *part = NULL;
  for (const char *slash = strchr(file, '/'); slash; slash = strchr(slash + 1, '/'))
    if (starts_with(slash, "/site-packages/") || starts_with(slash, "/dist-packages/"))
      part = strchr(slash + 1, '/') + 1;
  return part;
}

/* People type a package as pip names it, or as they import it. */
static char normalised(char c) {
  if (c >= 'A' && c <= 'Z')
    return (char)(c - 'A' + 'a');
  return c == '-' ? '_' : c == '.' ? '/' : c;
}

static bool is_in_package(const char *part, const char *package, size_t length) {
  for (size_t i = 0; i < length; i++)
    if (normalised(part[i]) != normalised(package[i]))
      return false;
  return normalised(part[length]) == '/';
}

static bool is_in_any(const char *part, const char *packages) {
  static const char separators[] = ", \t";
  while (*(packages += strspn(packages, separators))) {
    size_t length = strcspn(packages, separators);
    if (is_in_package(part, packages, length))
      return true;
    packages += length;
  }
  return false;
}

static bool is_standard_library(const char *file) {
  const char *folder = strstr(file, "/lib/python3.");
  if (!folder)
    folder = strstr(file, "/lib64/python3.");
  if (!folder)
    return false;
  const char *version = strchr(folder, '.') + 1;
  return version[strspn(version, "0123456789t")] == '/';
}

static bool is_generated(const char *file) {
  static const char *const typed_in[] = {"<string>", "<stdin", "<python-input", "<ipython-input",
                                         "<console>"};
  if (file[0] != '<')
    return strstr(file, "/torchinductor_") || strstr(file, "/__autograph_generated_file");
  for (size_t i = 0; i < ARRAY_LENGTH(typed_in); i++)
    if (starts_with(file, typed_in[i]))
      return false;
  return true;
}

enum frame_role python_role_of(const char *file) {
  const char *part = installed_part(file);
  if (part && is_in_any(part, options_get()->user_packages))
    return FRAME_USER;
  if (part)
    return is_in_any(part, frameworks) ? FRAME_SYSTEM : FRAME_LIBRARY;
  for (size_t i = 0; i < system_folder_count; i++)
    if (starts_with(file, system_folders[i]))
      return FRAME_SYSTEM;
  return is_standard_library(file) || is_generated(file) ? FRAME_SYSTEM : FRAME_USER;
}
