#include "hooks/tensorflow/graph/renaming.h"

#include "common/base/text.h"
#include "hooks/tensorflow/abi/proto.h"

#include <string.h>

#define MAX_NAME 1024
#define MOST_NAMESAKES 64

/* Inlining turns node N of a callee into CALL/N, or into CALL/LABEL/_12/N. Given what follows
 * CALL/, returns N, or NULL if it belongs to another callee. */
static const char *name_in_callee(const char *rest, const char *label) {
  if (!*label)
    return rest;
  if (!starts_with(rest, label) || !starts_with(rest + strlen(label), "/_"))
    return NULL;
  const char *slash = strchr(rest + strlen(label) + 1, '/');
  return slash ? slash + 1 : NULL;
}

static void keep_name_scope(struct node_match *match, struct tf_bytes name) {
  const char *slash = name.data ? memrchr(name.data, '/', name.length) : NULL;
  BYTES_COPY(match->name_scope, ((struct tf_bytes){name.data, slash ? slash - name.data : 0}));
}

static bool look_in(const struct graph *graph, struct tf_bytes name, struct node_match *match) {
  match->node = node_named(graph, name.data, name.length);
  if (match->node)
    keep_name_scope(match, name);
  return match->node != NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): the name gets shorter */
static bool follow_calls(const struct graph *graph, const char *name, struct node_match *match) {
  if (look_in(graph, bytes_of(name), match))
    return true;
  for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
    const struct node *call = node_named(graph, name, slash - name);
    for (const struct callee *callee = call ? call->callees : NULL; callee; callee = callee->next) {
      const char *inner = name_in_callee(slash + 1, callee->label);
      if (inner)
        match->caller = call;
      if (inner && follow_calls(callee->function->graph, inner, match))
        return true;
    }
  }
  return false;
}

static void erase(char *from, const char *to) {
  memmove(from, to, strlen(to) + 1);
}

/* Removes what passes add to a node's name when the result still stands for that node alone. */
static void undo_decorations(char *name) {
  static const char folding[] = "ConstantFolding/";
  static const char *const suffixes[] = {"/unary_ops_composition", "-folded", "_recip"};
  for (char *found; (found = strstr(name, folding));)
    erase(found, found + strlen(folding));
  char *last = strrchr(name, '/');
  if (last && strstr(last, "__cf__"))
    *last = '\0';
  for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
    char *found = strstr(name, suffixes[i]);
    const char *after = found ? found + strlen(suffixes[i]) : NULL;
    if (found && !after[strspn(after, "-0123456789")])
      *found = '\0';
  }
}

/* Arithmetic passes make SCOPE/ArithmeticOptimizer/PASS_N out of SCOPE/N and its neighbours. */
static bool follow_rewritten(const struct graph *graph, char *name, struct node_match *match) {
  char *pass = strstr(name, "ArithmeticOptimizer/");
  for (char *underscore; pass && (underscore = strchr(pass, '_'));) {
    erase(pass, underscore + 1);
    if (follow_calls(graph, name, match))
      return true;
  }
  return false;
}

/* Other passes add to the end of a name. */
static bool follow_shortened(const struct graph *graph, char *name, struct node_match *match) {
  for (size_t end = strlen(name); end--;) {
    if (name[end] != '/' && name[end] != '-' && name[end] != '_')
      continue;
    bool numbered_sibling =
        name[end] == '_' && !name[end + 1 + strspn(&name[end + 1], "0123456789")];
    name[end] = '\0';
    if (!numbered_sibling && follow_calls(graph, name, match))
      return !match->node->callees;
  }
  return false;
}

/* A model that was saved and loaded again has new functions, named after the old ones. */
static bool look_in_namesakes(const struct function *function, struct tf_bytes name,
                              struct node_match *match) {
  for (int i = 0; function && i < MOST_NAMESAKES; function = function->namesake, i++)
    if (look_in(function->graph, name, match))
      return true;
  return false;
}

struct node_match node_before_renaming(const struct function *function, struct tf_bytes node_def) {
  struct node_match match = {0};
  char name[MAX_NAME];
  if (follow_calls(function->graph, BYTES_COPY(name, proto_field(node_def, NODE_DEF_NAME, 0)),
                   &match))
    return match;
  undo_decorations(name);
  if (follow_calls(function->graph, name, &match))
    return match;

  /* Inlining also notes where a node came from, though later passes may drop the note. */
  struct tf_bytes note = proto_field(node_def, NODE_DEF_DEBUG_INFO, 0);
  struct tf_bytes old_function = proto_field(note, DEBUG_INFO_FUNCTION, 0);
  struct tf_bytes old_name = proto_field(note, DEBUG_INFO_NODE, 0);
  bool noted = old_function.data && old_name.data;
  const struct function *source = noted ? function_named(old_function) : NULL;
  if (source && look_in(source->graph, old_name, &match))
    return match;

  const struct node *caller = match.caller;
  match.guessed = (noted ? look_in_namesakes(function_resembling(old_function), old_name, &match)
                         : look_in_namesakes(function->namesake, bytes_of(name), &match)) ||
                  follow_rewritten(function->graph, name, &match) ||
                  follow_shortened(function->graph, name, &match);
  if (!match.guessed) {
    match = (struct node_match){.caller = caller};
    keep_name_scope(&match, noted ? old_name : proto_field(node_def, NODE_DEF_NAME, 0));
  }
  return match;
}
