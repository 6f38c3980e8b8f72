/* How children learn which launch they belong to. */
#ifndef AGENT_PROCESS_INHERITANCE_H
#define AGENT_PROCESS_INHERITANCE_H

#include "common/settings/launch.h"

/* Exports the launch's id and folder. A shell that commands are typed in does the opposite, so that
 * each command is a launch of its own. */
void inheritance_pass_on(const struct launch *launch);

#endif
