#include "hooks/torch/operators.h"

#include "common/base/memo.h"
#include "hooks/torch/catalogue.h"

#include <stdlib.h>
#include <string.h>

static struct memo operators, node_types;

/* Ends the argument that starts at `start`, and returns the start of the next. */
static char *split_argument(char *start) {
  int depth = 0;
  char quote = 0, *c = start;
  for (; *c && (quote || depth || (*c != ',' && *c != ')')); c++) {
    if (quote)
      quote = *c == quote ? 0 : quote;
    else if (*c == '"' || *c == '\'')
      quote = *c;
    else
      depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
  }
  char *next = *c == ',' ? c + strspn(c, ", ") : c;
  *c = '\0';
  return next;
}

/* `argument` reads like "Tensor(a!) self" or "float eps=1e-05". */
static uint8_t use_of(char *argument, bool keyword_only, const struct catalogue_entry *entry) {
  argument[strcspn(argument, "=")] = '\0';
  const char *space = strrchr(argument, ' '), *name = space ? space + 1 : "";
  if (starts_with(argument, "Scalar ") || starts_with(argument, "Scalar?") ||
      starts_with(argument, "Scalar[") || starts_with(argument, "float"))
    return ARGUMENT_NUMBER;
  if (entry->keeps_statistics && catalogue_lists("running_mean running_var", name))
    return ARGUMENT_READ | ARGUMENT_STATISTIC;
  if (entry->keeps_statistics && catalogue_lists("training use_input_stats", name))
    return ARGUMENT_IS_TRAINING;
  if (entry->collective && catalogue_lists("process_group group_name", name))
    return ARGUMENT_GROUP;
  if (entry->role == ROLE_RECEIVES && starts_with(argument, "Tensor") && starts_with(name, "out"))
    return ARGUMENT_WRITTEN;
  if (strcmp(name, "accumulate") == 0)
    return ARGUMENT_ACCUMULATES;
  if (!strchr(argument, '!') || entry->writes_no_values)
    return ARGUMENT_READ;
  return keyword_only ? ARGUMENT_WRITTEN : ARGUMENT_READ | ARGUMENT_WRITTEN;
}

static void parse_arguments(struct operator_info *info, char *schema,
                            const struct catalogue_entry *entry) {
  char *argument = strchr(schema, '(');
  bool keyword_only = false;
  memset(info->uses, ARGUMENT_READ, info->argument_count);
  if (!argument++)
    return;
  for (uint32_t index = 0; *argument && index < info->argument_count;) {
    char *next = split_argument(argument);
    if (strcmp(argument, "*") == 0)
      keyword_only = true;
    else
      info->uses[index++] = use_of(argument, keyword_only, entry);
    argument = next;
  }
}

/* Corrects the schema where it says too much, or too little, of the first argument. */
static void adjust_first_argument(struct operator_info *info, const struct catalogue_entry *entry) {
  uint8_t *use = &info->uses[0];
  if (*use & ARGUMENT_WRITTEN && entry->overwrites)
    *use = ARGUMENT_WRITTEN;
  if (entry->writes_first)
    *use |= ARGUMENT_WRITTEN;
  /* The agent counts scalars after tensors, which would turn pow(2, x) into pow(x, 2). */
  if (*use & ARGUMENT_NUMBER && info->type.family == AGENT_FAMILY_POW)
    info->type.family = AGENT_FAMILY_EXP;
}

/* Without a call, as every op comes here. */
static bool is_built_in(const char *name) {
  return name[0] == 'a' && name[1] == 't' && name[2] == 'e' && name[3] == 'n' && name[4] == ':';
}

static struct operator_info *study_operator(const struct record *record, const char *name,
                                            const void *schema) {
  size_t argument_count = torch.record_input_count(record), name_size = strlen(name) + 1;
  struct operator_info *info = agent_needs(malloc(sizeof *info + argument_count + name_size));
  if (!info)
    return NULL;
  struct catalogue_entry entry = catalogue_look_up(name);
  *info = (struct operator_info){
      .type = {agent_name_of(name), entry.family, entry.traits},
      .role = entry.role,
      .collective = entry.collective,
      .is_built_in = is_built_in(name),
      .pairs_lists = entry.pairs_lists,
      .takes_indices = entry.takes_indices,
      .argument_count = (uint32_t)argument_count,
      .return_count = (uint32_t)torch.record_output_count(record),
      .name = memcpy(info->uses + argument_count, name, name_size),
  };
  char printed[4096];
  struct text text = TEXT_OVER(printed);
  library_print_schema(&text, schema);
  const char *returns = strstr(printed, ") -> ");
  if (entry.writes_no_values || (returns && strstr(returns, "Tensor(a)")))
    info->type.traits |= AGENT_OP_MAY_ALIAS;
  if (strstr(printed, "str reduce"))
    info->type.traits &= ~(AGENT_OP_SELECTS | AGENT_OP_SCATTERS);
  parse_arguments(info, printed, &entry);
  /* With an axis, these give the index too. */
  if (info->return_count == 2 && catalogue_lists("aten::max aten::min", name))
    info->type.traits |= AGENT_OP_DECIDES;
  if (argument_count)
    adjust_first_argument(info, &entry);
  return info;
}

/* A custom operator can be unregistered, and its schema's address used again. */
static bool still_describes(const struct operator_info *info, const struct record *record,
                            const char *name) {
  if (info->is_built_in && is_built_in(name))
    return true;
  return strcmp(name, info->name) == 0 && info->argument_count == torch.record_input_count(record);
}

const struct operator_info *operator_of(const struct record *record, const char *name,
                                        const void *schema) {
  const struct operator_info *info = (const void *)memo_find(&operators, (uintptr_t)schema);
  if (info && still_describes(info, record, name))
    return info;
  info = study_operator(record, name, schema);
  if (info)
    memo_put(&operators, (uintptr_t)schema, (uintptr_t)info);
  return info;
}

/* "LogSoftmaxBackward0" differentiates log_softmax. */
static enum agent_family family_of_node(const char *node) {
  char name[128];
  struct text text = TEXT_OVER(name);
  const char *end = strstr(node, "Backward");
  text_add(&text, "aten::");
  for (const char *c = node; end && c < end; c++) {
    bool capital = *c >= 'A' && *c <= 'Z';
    text_addf(&text, "%s%c", capital && c > node ? "_" : "", capital ? *c - 'A' + 'a' : *c);
  }
  return catalogue_look_up(name).family;
}

struct agent_op_type operator_type_of_node(const char *node) {
  uint64_t key = hash_bytes(node, strlen(node)), packed = memo_find(&node_types, key);
  if (!packed) {
    packed = (uint64_t)family_of_node(node) << 32 | agent_name_of(node);
    memo_put(&node_types, key, packed);
  }
  return (struct agent_op_type){.name = (agent_name)packed, .family = packed >> 32};
}
