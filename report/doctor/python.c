/* Plants a log(0) in each framework that a Python has, and sees whether the agent names its line.
 */
#include "common/base/system.h"
#include "report/doctor/doctor.h"
#include "report/read/run.h"

#include <stdlib.h>

#define NOT_INSTALLED 3
#define PLANTED "# planted"

/* Each prints the framework's version last. */
#define PROBE(module, body)                                                                        \
  "import importlib.util, sys\n"                                                                   \
  "if not importlib.util.find_spec('" module "'): sys.exit(3)\n"                                   \
  "import " module " as lib\n" body "print(lib.__version__)\n"

static const struct framework {
  const char *name, *probe;
  bool is_optional; /* the probe is for a device, and its absence goes unsaid */
} frameworks[] = {
    {"PyTorch", .probe = PROBE("torch", "x = lib.zeros(2, requires_grad=True)\n"
                                        "y = x.log()  " PLANTED "\n"
                                        "y.sum().backward()\n")},
    {"PyTorch GPU", .is_optional = true,
     .probe = PROBE("torch", "if not lib.cuda.is_available(): sys.exit(3)\n"
                             "x = lib.zeros(2, device='cuda', requires_grad=True)\n"
                             "y = x.log()  " PLANTED "\n"
                             "y.sum().backward()\n")},
    {"TensorFlow", .probe = PROBE("tensorflow", "x = lib.Variable([0.0])\n"
                                                "with lib.GradientTape() as tape:\n"
                                                "    y = lib.math.log(x)  " PLANTED "\n"
                                                "tape.gradient(y, x)\n")},
    {"JAX", .probe = PROBE("jax", "def loss(x):\n"
                                  "    return lib.numpy.log(x)  " PLANTED "\n"
                                  "lib.jit(lib.value_and_grad(loss))(0.0)\n")},
    {"NumPy", .probe = PROBE("numpy", "lib.seterr(all='ignore')\n"
                                      "y = lib.log(lib.zeros(2))  " PLANTED "\n"
                                      "str(y.sum())\n")},
};

static void run_script(struct doctor *doctor, char **python, int count, const char *script,
                       struct trial *trial) {
  char path[PATH_MAX], **command = allocate((count + 2) * sizeof *command);
  FILE *file = join_path(path, doctor->scratch, "probe.py") ? fopen(path, "w") : NULL;
  if (file) {
    fputs(script, file);
    fclose(file);
  }
  memcpy((void *)command, (void *)python, count * sizeof *command);
  command[count] = path;
  doctor_try(doctor, command, trial);
  free((void *)command);
}

static uint32_t planted_line(const char *probe) {
  uint32_t line = 1;
  for (const char *at = strstr(probe, PLANTED); at-- > probe;)
    line += *at == '\n';
  return line;
}

static bool found_the_plant(struct run *run, const char *probe) {
  static struct finding finding;
  LIST_EACH (process, run->processes) {
    LIST_EACH (record, process->findings) {
      const struct frame *source =
          process_finding(process, *record, &finding) ? stack_source(&finding.stack) : NULL;
      if (source && source->line == planted_line(probe) && finding.origin == ORIGIN_BIRTH)
        return true;
    }
  }
  return false;
}

static void judge(struct doctor *doctor, const struct framework *framework,
                  const struct trial *trial) {
  struct run run;
  char message[2 * PATH_MAX];
  struct text error = TEXT_OVER(message);
  if (run_find(&run, trial->folder, NULL, &error))
    run_read(&run, (struct process_reading){.skips_ops = true}, &error);
  bool is_found = found_the_plant(&run, framework->probe), has_remedy = false;
  doctor_say(doctor, is_found ? HEALTH_OK : HEALTH_FAULT, framework->name,
             "%s: a planted log(0) was %s", trial->output,
             is_found ? "named, with its line" : "missed");
  LIST_EACH (process, run.processes) {
    LIST_EACH (notice, process->unwatched) {
      doctor_say(doctor, HEALTH_LIMIT, framework->name, "not watching %s", notice->what);
      doctor_mend("%s", notice->remedy);
      has_remedy = true;
    }
  }
  if (!is_found && !has_remedy)
    doctor_mend("use CPython 3.10 to 3.14 on glibc, started so that it keeps LD_PRELOAD");
  run_free(&run);
}

void doctor_check_python(struct doctor *doctor, char **python, int count) {
  struct trial trial;
  if (!doctor->can_preload)
    return;
  run_script(
      doctor, python, count,
      "import platform, sys\n"
      "print(platform.python_implementation(), platform.python_version(), 'at', sys.executable)\n",
      &trial);
  if (trial.status) {
    doctor_say(doctor, HEALTH_FAULT, "Python", "it ended with status %d: %s", trial.status,
               trial.complaint);
    return;
  }
  doctor_say(doctor, HEALTH_OK, "Python", "%s", trial.output);
  for (const struct framework *it = frameworks; it < frameworks + ARRAY_LENGTH(frameworks); it++) {
    if (it->is_optional && !doctor->has_gpu)
      continue;
    run_script(doctor, python, count, it->probe, &trial);
    if (trial.status == NOT_INSTALLED && !it->is_optional) {
      doctor_say(doctor, HEALTH_OK, it->name, "not installed");
    } else if (trial.status && trial.status != NOT_INSTALLED) {
      doctor_say(doctor, HEALTH_FAULT, it->name, "the trial ended with status %d: %s", trial.status,
                 trial.complaint);
      doctor_mend("see whether it imports without tfc; if so, this is a fault in tfc");
    } else if (!trial.status) {
      judge(doctor, it, &trial);
    }
  }
}
