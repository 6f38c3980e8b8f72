#include "report/doctor/doctor.h"

#include "common/base/system.h"
#include "common/protocols/attach_link.h"
#include "report/base/remove_tree.h"
#include "report/cli/cli.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int verb_doctor_probe(int argc, char **argv) {
  (void)argc, (void)argv;
  return dlsym(RTLD_DEFAULT, ATTACH_ENTRY_NAME) ? EXIT_DONE : EXIT_BAD_INPUT;
}

int verb_doctor(int argc, char **argv) {
  struct cli_verb verb = {
      "doctor",
      "[-- COMMAND]",
      "Says what will and will not be watched on this machine, and how to mend that.\n"
      "The command is looked at and not run, except that its Python tries each framework.\n"
      "Exits with 1 if there is a fault.",
      (struct cli_option[]){{0}},
      1,
      .takes_command = true};
  int status;
  if (!cli_parse(&verb, argc, argv, &status))
    return status;
  if (verb.command && (!verb.command[0] || verb.operand_count))
    return cli_error("doctor takes one command, as in `tfc doctor -- python`");
  static struct doctor doctor;
  const char *temporary = getenv("TMPDIR");
  if (!join_path(doctor.scratch, temporary && *temporary ? temporary : P_tmpdir,
                 "tfc-doctor-XXXXXX") ||
      !mkdtemp(doctor.scratch))
    return cli_error("cannot make %s: %s; set TMPDIR to a folder that you can write",
                     doctor.scratch, strerror(errno));
  doctor_check_machine(&doctor);
  if (verb.command || verb.operand_count)
    doctor_check_command(&doctor,
                         verb.command ? verb.command : (char *[]){(char *)verb.operands[0], NULL});
  else
    puts("\n`tfc doctor -- python` also tries PyTorch and TensorFlow; `tfc doctor -- ./train` "
         "looks at a program.");
  remove_tree(doctor.scratch);
  return doctor.has_fault ? EXIT_FINDING : EXIT_DONE;
}
