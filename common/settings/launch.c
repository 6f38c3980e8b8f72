#include "common/settings/launch.h"

#include "common/base/kinds.h"
#include "common/base/system.h"
#include "common/base/text.h"
#include "common/trace/trace_format.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void text_add_file_name(struct text *text, const char *name) {
  for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
    bool leads = at == (const unsigned char *)name;
    bool safe = isalnum(*at) || *at >= 0x80 || *at == '_' || (!leads && strchr(".-", *at));
    text_add(text, (char[]){(char)(safe ? *at : '_'), '\0'});
  }
}

/* Inner launchers inherit the variables of outer ones, so the innermost comes first. */
static bool add_job_id(struct text *id) {
  const char *elastic = getenv("TORCHELASTIC_RUN_ID"), *mpi = getenv("PMIX_NAMESPACE");
  const char *job = getenv("SLURM_JOB_ID"), *step = getenv("SLURM_STEP_ID");
  if (elastic && *elastic && strcmp(elastic, "none") != 0)
    text_addf(id, "torchrun-%.80s", elastic);
  else if (mpi && *mpi)
    text_addf(id, "mpi-%.80s", mpi);
  /* An interactive shell is a step too, but each command typed in it is a launch of its own. */
  else if (job && step && !getenv("SLURM_PTY_PORT"))
    text_addf(id, "slurm-%.40s.%.40s", job, step);
  return id->length > 0;
}

static void add_new_id(struct text *id, const char *program) {
  char stamp[32] = "";
  time_t now = time(NULL);
  struct tm utc;
  /* Local time would load the time zone before the host has had a chance to set it. */
  if (gmtime_r(&now, &utc))
    strftime(stamp, sizeof stamp, "%m%d-%H%M%S", &utc);
  text_addf(id, "%.40s-%s-%d", base_name(program), stamp, (int)getpid());
}

#define TWO_DIGITS "[0-9][0-9]"
#define MADE_ID "*-" TWO_DIGITS TWO_DIGITS "-" TWO_DIGITS TWO_DIGITS TWO_DIGITS "-[1-9]*"

bool launch_made_id(const char *id) {
  return !fnmatch(MADE_ID, id, 0);
}

bool launch_made_folder(const char *folder) {
  return !fnmatch("/*" DEFAULT_RUNS_FOLDER "/" MADE_ID, folder, 0);
}

void launch_identify(struct launch *launch, const struct options *options, const char *program) {
  struct text id = TEXT_OVER(launch->id), folder = TEXT_OVER(launch->folder);
  text_add(&id, options->run_id);
  if (!id.length && !add_job_id(&id))
    add_new_id(&id, program);

  if (options->dir[0] != '/' && getcwd(folder.data, folder.capacity)) {
    folder.length = strlen(folder.data);
    text_add(&folder, folder.length > 1 ? "/" : "");
  }
  if (options->dir[0]) {
    text_add(&folder, options->dir + (starts_with(options->dir, "./") ? 2 : 0));
  } else {
    text_add(&folder, DEFAULT_RUNS_FOLDER "/");
    text_add_file_name(&folder, launch->id);
  }
  while (folder.length > 1 && folder.data[folder.length - 1] == '/')
    folder.data[--folder.length] = '\0';
}
