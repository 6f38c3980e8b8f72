/* What holds for every program on this machine. */
#include "common/base/kinds.h"
#include "common/base/system.h"
#include "common/linking/binding.h"
#include "report/attach/yama.h"
#include "report/cli/cli.h"
#include "report/cli/command.h"
#include "report/doctor/doctor.h"
#include "runtime/io/features.h"
#include "symbolize/capture.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

static void check_options(struct doctor *doctor) {
  char complaints[2048];
  COPY_STRING(complaints, options_complaints());
  for (char *line = strtok(complaints, "\n"); line; line = strtok(NULL, "\n"))
    doctor_say(doctor, HEALTH_FAULT, "options", "%s", line);
  const struct options *options = options_get();
  for (size_t i = 0; i < option_count; i++) {
    const char *fault = command_filter_fault(&option_table[i], options);
    if (fault)
      doctor_say(doctor, HEALTH_FAULT, "options", "%s is not valid %s", option_table[i].variable,
                 fault);
  }
  if (options->check_numerics == CHECK_OFF)
    doctor_say(doctor, HEALTH_LIMIT, "options", "TFC_CHECK_NUMERICS is off, so nothing is checked");
  else if (options->scan == SCAN_SINKS)
    doctor_say(doctor, HEALTH_LIMIT, "options", "TFC_SCAN is sinks, so a finding has no origin");
}

static bool is_on_network(const struct statfs *disk) {
  enum { LUSTRE = 0x0BD00BD0, GPFS = 0x47504653, CEPH = 0x00C36400 };
  return disk->f_type == NFS_SUPER_MAGIC || disk->f_type == LUSTRE || disk->f_type == GPFS ||
         disk->f_type == CEPH;
}

static void check_folder(struct doctor *doctor) {
  struct launch launch;
  char nearest[PATH_MAX];
  struct statfs disk;
  launch_identify(&launch, options_get(), "doctor");
  if (!options_get()->dir[0])
    *strrchr(launch.folder, '/') = '\0';
  if (!command_can_make_folder(launch.folder, nearest) || statfs(nearest, &disk)) {
    doctor_say(doctor, HEALTH_FAULT, "run folder", "cannot write %s: %s", launch.folder,
               strerror(errno));
    doctor_mend("set TFC_DIR to a folder that you can write");
    return;
  }
  double room = (double)disk.f_bavail * (double)disk.f_bsize, cap = (double)options_get()->max_size;
  doctor_say(doctor, room < cap || is_on_network(&disk) ? HEALTH_LIMIT : HEALTH_OK, "run folder",
             "%s has %s free; a process takes %s at most", launch.folder,
             TEXT_OF(text_add_size, room), TEXT_OF(text_add_size, cap));
  if (room < cap)
    doctor_mend("make room, lower TFC_MAX_SIZE or set TFC_DIR to another disk");
  else if (is_on_network(&disk))
    doctor_mend(
        "it is on a file server, and the job waits whenever that stalls; a local TFC_DIR is safer");
}

static void check_agent(struct doctor *doctor) {
  char agent[PATH_MAX], self[PATH_MAX] = "";
  struct trial trial;
  if (!command_find_library(agent, AGENT_FILE) || command_preload_agent() != EXIT_DONE) {
    doctor_say(doctor, HEALTH_FAULT, "agent",
               AGENT_FILE " is missing, or cannot be preloaded from where it is");
    doctor_mend("keep it beside tfc or in ../lib, on a path without ':' or ';'");
    return;
  }
  (void)!readlink("/proc/self/exe", self, sizeof self - 1);
  doctor_try(doctor, (char *[]){self, DOCTOR_PROBE_VERB, NULL}, &trial);
  if ((doctor->can_preload = !trial.status)) {
    doctor_say(doctor, HEALTH_OK, "agent", "LD_PRELOAD=%s", agent);
    return;
  }
  doctor_say(doctor, HEALTH_FAULT, "agent", "%s does not load: %s", agent, trial.complaint);
  doctor_mend("build tfc on this machine, and keep it on a file system that is not mounted noexec");
}

static void check_stacks(struct doctor *doctor) {
  if (dlopen(CAPTURE_LIBRARY, RTLD_LAZY)) {
    doctor_say(doctor, HEALTH_OK, "stacks", "libunwind reads the callers of native code");
    return;
  }
  doctor_say(doctor, HEALTH_LIMIT, "stacks",
             "a finding in native code gets its line, but not its callers");
  doctor_mend(CAPTURE_LIBRARY_REMEDY);
}

static void check_gpu(struct doctor *doctor) {
  int (*start)(unsigned), (*count_devices)(int *), count = 0;
  const struct symbol_binding symbols[] = {{"cuInit", &start},
                                           {"cuDeviceGetCount", &count_devices}};
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!driver || bind_symbols(driver, symbols, ARRAY_LENGTH(symbols)) || start(0) ||
      count_devices(&count) || !count) {
    doctor_say(doctor, HEALTH_OK, "GPU", "none is visible");
    return;
  }
  doctor->has_gpu = true;
#ifdef TFC_WITH_CUDA
  doctor_say(doctor, HEALTH_OK, "GPU", "%s; checked under PyTorch, the runtime and cuBLAS",
             TEXT_OF(text_add_counted, count, "device"));
#else
  doctor_say(doctor, HEALTH_FAULT, "GPU", "%s, but this tfc was built without CUDA",
             TEXT_OF(text_add_counted, count, "device"));
  doctor_mend("put nvcc of CUDA 12.3 or later on PATH, and build tfc again");
#endif
}

static void check_attaching(struct doctor *doctor) {
#ifdef __x86_64__
  int scope = yama_scope();
  const char *remedy = yama_remedy(scope);
  if (!remedy) {
    doctor_say(doctor, HEALTH_OK, "attach", "Yama does not forbid it");
    return;
  }
  doctor_say(doctor, HEALTH_LIMIT, "attach", "kernel.yama.ptrace_scope is %d, which forbids it",
             scope);
  doctor_mend("%s; or start jobs with `tfc run`", remedy);
#else
  doctor_say(doctor, HEALTH_LIMIT, "attach", "attaching and traps need x86-64");
#endif
}

static void check_formats(struct doctor *doctor) {
  char path[PATH_MAX];
  const struct {
    bool is_there;
    const char *use, *packages;
  } parts[] = {
      {HAS_PROTOBUF, "TensorBoard, XProf and SavedModel", "libprotobuf-c-dev protobuf-c-compiler"},
      {HAS_JANSSON, "checkpoints", "libjansson-dev zlib1g-dev"},
      {command_find_library(path, "libtfckeras.so"), "Keras files",
       "libhdf5-dev libzip-dev pkg-config"}};
  for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
    if (parts[i].is_there)
      continue;
    doctor_say(doctor, HEALTH_LIMIT, "formats", "this tfc was built without %s", parts[i].use);
    doctor_mend("if you need them, install %s, and build it again", parts[i].packages);
  }
}

void doctor_check_machine(struct doctor *doctor) {
  check_options(doctor);
  check_agent(doctor);
  check_folder(doctor);
  check_stacks(doctor);
  check_gpu(doctor);
  check_attaching(doctor);
  check_formats(doctor);
}
