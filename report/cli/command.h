/* Starting a user's command under the agent, for `tfc run` and `tfc debug`. */
#ifndef REPORT_CLI_COMMAND_H
#define REPORT_CLI_COMMAND_H

#include "common/settings/launch.h"

#define AGENT_FILE "libtfcagent.so"

/* What is wrong with an option's filter, or NULL. */
const char *command_filter_fault(const struct option *option, const struct options *options);
/* Both look beside this command, and then in ../lib. The second prints an error if it fails. */
bool command_find_library(char path[PATH_MAX], const char *name);
bool command_find_agent(char agent[PATH_MAX]);
/* `nearest` gets the folder itself, or the nearest above it that exists. */
bool command_can_make_folder(const char *folder, char nearest[PATH_MAX]);
/* These put the agent into the environment, and the second the launch too. They return an exit
 * status. */
int command_preload_agent(void);
int command_prepare(struct launch *launch, const char *program);
/* These give the status that a shell would. The first prints why the program could not start. */
int command_refuse(const char *program, int error);
int command_status(int wait_status);
/* Once the command has ended: finishes what a killed process left, or says that it left nothing. */
void command_close_run(const struct launch *launch);

#endif
