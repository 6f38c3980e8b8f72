/* A launch is one run of a command with all its children and ranks. They agree on its id and its
 * folder with no coordinator: the launcher's job id gives them, or the first process does. */
#ifndef COMMON_SETTINGS_LAUNCH_H
#define COMMON_SETTINGS_LAUNCH_H

#include "common/settings/options.h"

struct launch {
  char id[128];
  char folder[PATH_MAX]; /* absolute */
};

/* Follows TFC_RUN_ID and TFC_DIR where they are set. `program` names a new launch. */
void launch_identify(struct launch *launch, const struct options *options, const char *program);
/* Whether a TFC_RUN_ID or a TFC_DIR is one that tfc made up for an enclosing launch. */
bool launch_made_id(const char *id);
bool launch_made_folder(const char *folder);
/* Adds `name` in a form that is safe as one component of a path. */
void text_add_file_name(struct text *text, const char *name);

#endif
