#include "hooks/tensorflow/xla/library.h"

#include "hooks/tensorflow/abi/proto.h"
#include "hooks/tensorflow/op_kinds.h"
#include "hooks/tensorflow/registry.h"

#include <string.h>

#define MAX_NAME 512
#define MAX_NESTING 64
#define OPS_WITH_EFFECTS                                                                           \
  "Collective* Nccl* Print* *PyFunc* Write*Summary XlaSend* XlaRecv* XlaHost* *Infeed* *Outfeed*"
#define STATEFUL_DRAWS                                                                             \
  "Random* TruncatedNormal ParameterizedTruncatedNormal Multinomial Stateful*Normal* "             \
  "StatefulUniform*"

static void *_Atomic host_context;

void library_note_call(void *op) {
  tf_status ignored = tf.ok;
  void *context = tf.TFE_OpGetContext(op, &ignored);
  if (host_context != context)
    host_context = context;
}

TF_INTERPOSE(void, delete_context, "TFE_DeleteContext", (void *context)) {
  atomic_compare_exchange_strong(&host_context, &(void *){context}, NULL);
  real_delete_context()(context);
}

/* The function of an automatic cluster is only in the library of one instance of its caller. It is
 * copied when that is first searched for it. */
TF_INTERPOSE(const void *, find_definition,
             "_ZNK10tensorflow25FunctionLibraryDefinition4FindE" TF_MANGLED_STRING,
             (void *library, const struct tf_string *name)) {
  const void *definition = real_find_definition()(library, name);
  if (!definition || !starts_with(name->data, "cluster_") || !tf_watching() ||
      registry_find(CLUSTER_DEFINITION_BY_NAME, hash_string(name->data)))
    return definition;
  tf_status ignored;
  struct tf_bytes *bytes = tf.TF_NewBuffer();
  tf.serialize(&ignored, definition, bytes);
  struct tf_bytes *kept = registry_allocate(sizeof *kept + bytes->length);
  if (kept && bytes->data) {
    *kept = (struct tf_bytes){memcpy(kept + 1, bytes->data, bytes->length), bytes->length};
    registry_put(CLUSTER_DEFINITION_BY_NAME, hash_string(name->data), kept);
  }
  tf.TF_DeleteBuffer(bytes);
  return definition;
}

static void copy(const char *name, int depth, struct library_findings *findings, tf_status *status);

static void read_node(struct tf_bytes node, int depth, struct library_findings *findings,
                      tf_status *status) {
  char name[MAX_NAME];
  struct tf_bytes value, callee;
  const struct op_kind *kind = op_kind_named(BYTES_COPY(name, proto_field(node, NODE_DEF_OP, 0)));
  if (op_kind_is(kind, OPS_WITH_EFFECTS) && !findings->refusal->length)
    text_addf(findings->refusal, "it has a %s, which has effects", name);
  findings->has_stateful_draws |= op_kind_is(kind, STATEFUL_DRAWS);
  if (starts_with(name, "__"))
    copy(name, depth + 1, findings, status);
  for (size_t i = 0; (value = proto_nth_attribute(node, i)).data; i++)
    for (size_t j = 0; (callee = proto_function(value, j)).data; j++)
      copy(BYTES_COPY(name, callee), depth + 1, findings, status);
}

static void copy(const char *name, int depth, struct library_findings *findings,
                 tf_status *status) {
  if (!status_is_ok(status) || depth > MAX_NESTING ||
      tf_eager.TFE_ContextHasFunction(scratch_context(), name))
    return;
  struct tf_bytes *fetched = tf.TF_NewBuffer(), node;
  const struct tf_bytes *definition = registry_find(CLUSTER_DEFINITION_BY_NAME, hash_string(name));
  if (!definition && host_context && tf_eager.TFE_ContextHasFunction(host_context, name)) {
    tf_eager.TFE_ContextGetFunctionDef(host_context, name, fetched, status);
    definition = fetched;
  }
  if (!definition && !findings->refusal->length)
    text_addf(findings->refusal, "the definition of %s was not found", name);
  if (definition && status_is_ok(status))
    tf_eager.TFE_ContextAddFunctionDef(scratch_context(), definition->data, definition->length,
                                       status);
  for (struct tf_bytes rest = definition ? *definition : (struct tf_bytes){0};
       (node = proto_take(&rest, FUNCTION_DEF_NODE)).data;)
    read_node(node, depth, findings, status);
  tf.TF_DeleteBuffer(fetched);
}

void library_copy(const char *name, struct library_findings *findings, tf_status *status) {
  copy(name, 0, findings, status);
}
