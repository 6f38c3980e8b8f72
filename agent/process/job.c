#include "agent/process/job.h"

#include "common/base/kinds.h"
#include "common/base/memo.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

/* ---- TF_CONFIG: just enough JSON to find a member and to count a list ---- */

static const char *skip_spaces(const char *at) {
  return at + strspn(at, SPACES);
}

/* Returns the comma, colon or bracket after the value, or the end of the text. */
static const char *skip_value(const char *at) {
  for (size_t depth = 0; *at && (depth || !strchr(",:]}", *at)); at++) {
    if (*at == '"') {
      for (at++; *at && *at != '"';)
        at += *at == '\\' && at[1] ? 2 : 1;
      if (!*at)
        break;
    }
    depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
  }
  return at;
}

static bool is_string(const char *at, const char *text) {
  size_t length = strlen(text);
  return at && *at == '"' && !strncmp(at + 1, text, length) && at[length + 1] == '"';
}

static const char *member(const char *object, const char *name) {
  if (!object || *(object = skip_spaces(object)) != '{')
    return NULL;
  do {
    const char *key = skip_spaces(object + 1), *colon = skip_value(key);
    if (*colon != ':')
      return NULL;
    if (is_string(key, name))
      return skip_spaces(colon + 1);
    object = skip_value(colon + 1);
  } while (*object == ',');
  return NULL;
}

/* Counts the addresses, and adds them to the key. */
static uint32_t take_list(const char *list, uint64_t *key) {
  uint32_t count = 0;
  for (const char *at = list; at && (at == list ? *at == '[' : *at == ','); count++) {
    const char *start = skip_spaces(at + 1);
    if ((at = skip_value(start)) == start)
      break;
    *key = hash_combine(*key, hash_bytes(start, strcspn(start, SPACES ",]")));
  }
  return count;
}

/* An index counts within a type of task, so the types are ranked one after another. */
static bool read_tf_config(struct job *job) {
  static const char *const types[] = {"chief", "master", "worker", "ps", "evaluator"};
  const char *config = getenv("TF_CONFIG");
  const char *cluster = member(config, "cluster"), *task = member(config, "task");
  const char *type = member(task, "type"), *index = member(task, "index");
  struct job found = {0};
  bool is_known = false;
  for (size_t i = 0; cluster && index && i < ARRAY_LENGTH(types); i++) {
    if (is_string(type, types[i])) {
      found.rank = found.size + (uint32_t)strtoul(index + (*index == '"'), NULL, 10);
      is_known = true;
    }
    found.size += take_list(member(cluster, types[i]), &found.key);
  }
  if (is_known)
    *job = found;
  return is_known;
}

/* ---- Launchers that export a rank ---- */

struct launcher {
  const char *rank, *size;
  const char *names[3]; /* of variables that tell its jobs apart */
};

static bool read_number(const char *variable, uint32_t *number) {
  const char *value = getenv(variable);
  if (!value || !isdigit((unsigned char)*(value = skip_spaces(value))))
    return false;
  *number = (uint32_t)strtoul(value, NULL, 10);
  return true;
}

static bool read_launcher(struct job *job, const struct launcher *launcher) {
  if (!read_number(launcher->rank, &job->rank))
    return false;
  read_number(launcher->size, &job->size);
  for (size_t i = 0; i < ARRAY_LENGTH(launcher->names) && launcher->names[i]; i++) {
    const char *value = getenv(launcher->names[i]);
    job->key = hash_combine(job->key + 1, value ? hash_bytes(value, strlen(value)) : 0);
  }
  return true;
}

/* Inner launchers inherit the variables of outer ones, so the innermost comes first. */
struct job job_from_environment(void) {
  /* MASTER_ADDR is left out, as each machine may spell it differently. */
  static const struct launcher torchrun = {"RANK", "WORLD_SIZE", {"MASTER_PORT", "SLURM_JOB_ID"}};
  static const struct launcher others[] = {
      {"JAX_PROCESS_ID", "JAX_NUM_PROCESSES", {"JAX_COORDINATOR_ADDRESS"}},
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE"}},
      {"PMI_RANK", "PMI_SIZE", {"PMI_KVSNAME", "SLURM_JOB_ID", "SLURM_STEP_ID"}},
      /* SLURM_NTASKS would count a batch script as one of the tasks that it has room for. */
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
  };
  struct job job = {0};
  bool is_found = read_launcher(&job, &torchrun) || read_tf_config(&job);
  for (size_t i = 0; !is_found && i < ARRAY_LENGTH(others); i++)
    is_found = read_launcher(&job, &others[i]);
  return job;
}
